"""The two phases of a tracker's training, from a library of motions to an ONNX file."""

from collections.abc import Callable
from importlib import resources
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from wayforge.contracts.errors import InputError
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.features import ACTION_MIRROR, FORMAT_VERSION, MIRROR
from wayforge.robots.g1.learned import VERSION_KEY, Learned
from wayforge.robots.g1.tracker import open_tracker
from wayforge.training.tracker.arena import Arena
from wayforge.training.tracker.config import TrackerTraining
from wayforge.training.tracker.imitation import imitate
from wayforge.training.tracker.motions import Library
from wayforge.training.tracker.network import Symmetric
from wayforge.training.tracker.ppo import Learner

Progress = Callable[[float], None]
_ACTION_SCALE = 0.25  # rad


def _actor(config: TrackerTraining) -> Symmetric:
    return Symmetric(MIRROR, config.widths, ACTION_MIRROR, _ACTION_SCALE)


def _arenas(library: Library, config: TrackerTraining, count: int) -> list[Arena]:
    threads = max(torch.get_num_threads() // count, 1)
    return [Arena(library, config.robots // count, config.hardships, config.reward, threads) for _ in range(count)]


def _begin(arenas: list[Arena], *seeds: int) -> None:
    rngs = np.random.default_rng(seeds).spawn(len(arenas) + 1)
    torch.manual_seed(rngs.pop().integers(2**62))
    for arena, rng in zip(arenas, rngs, strict=True):
        arena.begin(rng)


def learn_from_teacher(
    library: Library, robot: Humanoid, config: TrackerTraining, seed: int, weights: Path, progress: Progress
) -> list[dict]:
    """Write the network that imitates `robot.tracker`, or else that of `config.init`, to `weights`. Returns a curve."""
    if config.init:
        if not isinstance(open_tracker(config.init), Learned):
            raise InputError(
                f"tracker.init {config.init} is not a Wayforge tracker. Give it as --tracker, to be imitated."
            )
        (actor := _actor(config)).take_from(config.init)
        save_file(actor.state_dict(), weights)
        return []
    (arena,) = _arenas(library, config, 1)
    _begin([arena], seed)
    actor = _actor(config)
    curve = imitate(actor, arena, lambda: open_tracker(robot.tracker, robot.mjcf), config.imitation_steps, progress)
    save_file(actor.state_dict(), weights)
    return curve


def learn_from_reward(
    library: Library, config: TrackerTraining, seed: int, weights: Path, checkpoint: Path, progress: Progress
) -> tuple[Symmetric, list[dict]]:
    """PPO from `weights`, or from `checkpoint` if it is there. Returns the network and its curve.

    Every robot starts afresh at each save, so a resumed run ends with the same weights as one that never stopped.
    """
    arenas, curve = _arenas(library, config, 2), []
    _begin(arenas, seed, 1)
    learner = Learner(_actor(config), config)
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        learner.restore(saved["learner"])
        curve = saved["curve"]
    else:
        learner.actor.load_state_dict(load_file(weights))
        learner.calibrate(arenas[0])
    while learner.updates < learner.total:
        _begin(arenas, seed, 2, learner.updates)
        rows = []
        for _ in range(min(config.save_every, learner.total - learner.updates)):
            rows.append(learner.update(arenas))
            progress(learner.updates / learner.total)
        means = {name: float(np.mean([row[name] for row in rows if name in row])) for name in rows[-1]}
        curve.append({"step": learner.updates * config.robots * config.horizon} | means)
        torch.save({"learner": learner.state(), "curve": curve}, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)
    return learner.actor, curve


def export_tracker(actor: Symmetric, path: Path) -> None:
    """The file carries the model card, since its terms must travel with the weights."""
    card = (resources.files("wayforge.robots.g1") / "tracker.md").read_text("utf-8")
    actor.export(path, {VERSION_KEY: str(FORMAT_VERSION)}, card[card.index("## Terms") :])
