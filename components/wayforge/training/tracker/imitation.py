"""DAgger: the network drives more and more of the robots, and a teacher says what it would have done.

The teacher is given the clean reference, so the network also learns to see through noise.
"""

from collections.abc import Callable

import numpy as np
import torch

from wayforge.contracts.motion import TRACKER_RATE
from wayforge.robots.g1.features import DAMPING, MOVED, STIFFNESS
from wayforge.robots.g1.tracker import Tracker
from wayforge.training.tracker.arena import Arena
from wayforge.training.tracker.network import Symmetric, descend

_ROUNDS, _EPOCHS, _BATCH, _RATE = 10, 3, 1024, 2e-3
_NOISE = 0.05  # rad on the targets, which shows the teacher's way back from a slip


def imitate(
    actor: Symmetric, arena: Arena, hire: Callable[[], Tracker], steps: int, progress: Callable[[float], None]
) -> list[dict]:
    """Calibrates `actor` too, and with no `steps` does only that. Returns a row of figures for each round."""
    rng, robots = arena.rng, len(arena.steps)
    if not steps:
        untaught = []
        for _ in range(2 * TRACKER_RATE):
            arena.step(_NOISE * rng.standard_normal((robots, MOVED)))
            untaught.append(torch.from_numpy(arena.features))
        actor.calibrate(torch.cat(untaught))
        return []
    teachers, optimisers = [hire() for _ in range(robots)], actor.optimisers(_RATE)
    seen, taught, curve = [], [], []
    for turn in range(_ROUNDS):
        guided, errors = np.arange(robots) >= robots * turn / (_ROUNDS - 3), []
        for _ in range(max(steps // (_ROUNDS * robots), 1)):
            seen.append(torch.from_numpy(arena.features))
            taught.append(torch.from_numpy(advice := _advise(teachers, arena)).float())
            with torch.no_grad():
                actions = np.where(guided[:, None], advice, actor(actor.standardise(seen[-1])).numpy())
            outcome = arena.step(actions + _NOISE * rng.standard_normal(actions.shape))
            errors.append(outcome.foot_error.mean())
            for robot in np.flatnonzero(outcome.over):
                teachers[robot] = hire()
        if not turn:
            actor.calibrate(torch.cat(seen))
        inputs, labels, losses = torch.cat([actor.standardise(one) for one in seen]), torch.cat(taught), []
        batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(inputs)).split(_BATCH)]
        for number, rows in enumerate(batches):
            loss = torch.nn.functional.smooth_l1_loss(actor(inputs[rows]), labels[rows], beta=0.1)
            descend(loss, optimisers, _RATE * (1 - number / len(batches)))
            losses.append(loss.item())
        figures = {"loss": np.mean(losses[-10:]), "foot_error": np.mean(errors)}
        curve.append({"step": len(inputs)} | {name: float(value) for name, value in figures.items()})
        progress((turn + 1) / _ROUNDS)
    return curve


def _advise(teachers: list[Tracker], arena: Arena) -> np.ndarray:
    """The actions [R, MOVED] that give, through our PD gains, the torques that the teachers ask for through theirs."""
    targets = []
    for robot, teacher in enumerate(teachers):
        if not arena.steps[robot]:
            teacher.follow(arena.chunks[robot].copy())
        targets.append(teacher.targets(arena.steps[robot], arena.sensed[robot], arena.rates[robot]))
    angles, speeds = arena.sensed[:, 7:], arena.rates[:, 3:]
    torques = teachers[0].stiffness * (np.array(targets) - angles) - teachers[0].damping * speeds
    return (angles + (torques + DAMPING * speeds) / STIFFNESS - arena.feed_forward)[:, :MOVED]
