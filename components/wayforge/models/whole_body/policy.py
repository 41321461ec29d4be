"""The whole-body model as a policy. The evaluator and Triton both run this object."""

from collections.abc import Iterable

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import Body
from wayforge.models.backbone import Backbone
from wayforge.models.graphs import Graph
from wayforge.models.manifest import TINY
from wayforge.models.sight import Sight
from wayforge.models.tiny import SPECIAL, tiny_vlm
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.memory import Navigator, Situation
from wayforge.models.whole_body.model import LONGEST_ANSWER, LONGEST_TEXT, WholeBodyModel, stacked
from wayforge.models.whole_body.questions import ANSWERS, ASKED, BINS, QUESTIONS, in_words
from wayforge.models.whole_body.target import HORIZON, LONGEST_PREFIX, TARGET, as_frames

_MERGES = 800


class WholeBodyPolicy(Navigator):
    def __init__(self, config: WholeBodyConfig, rig: Rig, body: Body, backbone: Backbone) -> None:
        self.config, self.rig, self.body, self.history = config, rig, body, config.history
        self.model, self.sight = WholeBodyModel(config, backbone), Sight(backbone)
        self.trackers: list[str] = []
        """Those that verified its training motions."""
        self.graphs = {
            "see": self.sight.graph,
            "think": Graph(self.model, self.model.think, backbone.is_tiny, ragged=("words", "spoken")),
            "move": Graph(self.model, self.model.move, portable=True),
        }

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

    def predict(self, situation: Situation) -> tuple[np.ndarray, np.ndarray, list[str]]:
        self.model.backbone.check_legible(situation.instructions)
        moments = zip(situation.seeds.tolist(), np.isfinite(situation.trail[..., 0]).sum(1).tolist(), strict=True)
        noise = np.zeros((len(situation.seeds), HORIZON, TARGET), np.float32)
        for own, moment in zip(noise, moments, strict=True) if self.config.expert.temperature else ():
            np.random.default_rng(moment).standard_normal(dtype=np.float32, out=own)
        given, seen = (
            self.model.prepare(situation),
            self.sight([one for own in stacked(situation.images) for one in own]),
        )
        frames = seen.reshape(*situation.ages.shape, *seen.shape[1:])
        context, chances = self.graphs["think"](frames=frames, body=given["body"], **given.pop("video"))
        targets = self.graphs["move"](noise=noise, context=context, **given)[0].astype(float)
        chunks = np.concatenate([situation.committed[:, :1], as_frames(situation.committed[:, 0], targets)], 1)
        held = np.arange(1 + LONGEST_PREFIX) <= situation.prefix[:, None]
        chunks[:, : 1 + LONGEST_PREFIX][held] = situation.committed[held]
        near = QUESTIONS["left"].bins(np.array(self.config.arrival))
        return chunks, chances[:, list(QUESTIONS).index("left"), : near + 1].sum(1) > 0.5, list(map(in_words, chances))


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
