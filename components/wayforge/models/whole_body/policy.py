"""The whole-body model as a policy. The evaluator and Triton both run this object."""

from collections.abc import Iterable

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch.utils._pytree import tree_map

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import Body
from wayforge.models.backbone import Backbone
from wayforge.models.manifest import TINY
from wayforge.models.tiny import SPECIAL, tiny_vlm
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.memory import Navigator, Situation
from wayforge.models.whole_body.model import LONGEST_ANSWER, LONGEST_TEXT, WholeBodyModel
from wayforge.models.whole_body.questions import ANSWERS, ASKED, BINS, QUESTIONS
from wayforge.models.whole_body.target import HORIZON, LONGEST_PREFIX, TARGET, as_frames

_MERGES = 800


class WholeBodyPolicy(Navigator):
    def __init__(self, config: WholeBodyConfig, rig: Rig, body: Body, backbone: Backbone) -> None:
        self.config, self.rig, self.body, self.history = config, rig, body, config.history
        self.model = WholeBodyModel(config, backbone)

    @classmethod
    def untrained(cls, config: WholeBodyConfig, rig: Rig, body: Body, texts: Iterable[str]) -> "WholeBodyPolicy":
        """A tiny backbone takes its vocabulary from `texts`."""
        if config.backbone != TINY:
            return cls(config, rig, body, Backbone.load(config.backbone, **config.processor))
        backbone = tiny_vlm(
            _phrase_tokenizer(texts),
            ASKED + ANSWERS,
            config.width,
            config.layers,
            len(rig.cameras) * rig.height,
            LONGEST_TEXT + config.history.budget + LONGEST_ANSWER,
            "silu",
        )
        # Neighbouring answers start alike, so that a near miss teaches nearly as much as a hit.
        phases = torch.linspace(0, torch.pi, BINS)[:, None] * torch.arange(1, 13)
        codes = (phases.cos() / torch.arange(1, 13).sqrt()) @ torch.randn(12, config.width) * 0.05
        backbone.model.get_output_embeddings().weight.data[backbone.tokenizer.convert_tokens_to_ids(ANSWERS)] = codes
        return cls(config, rig, body, backbone)

    def ready(self, device: str) -> "WholeBodyPolicy":
        """Set for inference on `device`."""
        self.model.to(device).eval()
        return self

    @torch.inference_mode()
    def predict(self, situation: Situation) -> tuple[np.ndarray, np.ndarray]:
        moments = zip(situation.seeds.tolist(), np.isfinite(situation.trail[..., 0]).sum(1).tolist(), strict=True)
        noise = np.array([np.random.default_rng(key).standard_normal((HORIZON, TARGET), np.float32) for key in moments])
        given = self.model.prepare(situation) | {"noise": torch.from_numpy(noise)}
        outputs = self.model.predict(**tree_map(lambda tensor: tensor.to(self.model.centre.device), given))
        targets, chances = (output.double().cpu().numpy() for output in outputs)
        chunks = np.concatenate([situation.committed[:, :1], as_frames(situation.committed[:, 0], targets)], 1)
        held = np.arange(1 + LONGEST_PREFIX) <= situation.prefix[:, None]
        chunks[:, : 1 + LONGEST_PREFIX][held] = situation.committed[held]
        near = QUESTIONS["left"].bins(np.array(self.config.arrival))
        return chunks, chances[:, list(QUESTIONS).index("left"), : near + 1].sum(1) > 0.5


def _phrase_tokenizer(texts: Iterable[str]) -> Tokenizer:
    """Common phrases become one token each, which makes prompts short. Numbers and sides always stand alone."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unknown>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace(Regex(r"\s+"), " ")])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"[.,;] ?(then )?| and "), "removed"),
            pre_tokenizers.Split(Regex(r" ?\b(\d+|left|right)\b ?|(?<=the )\w+ ?"), "isolated"),
        ]
    )
    alphabet = [chr(code) for code in range(32, 127)]
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=len(alphabet) + _MERGES, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
        ),
    )
    return tokenizer
