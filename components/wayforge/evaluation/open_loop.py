"""How far a policy's waypoints are from where a recorded robot went."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world, wrap
from wayforge.contracts.policy import EpisodeState, Observation, Policy
from wayforge.contracts.robot import HORIZON, REASON_PERIOD
from wayforge.data.reader import Frames
from wayforge.data.schema import FPS, Description
from wayforge.evaluation.metrics import normal

ERRORS = {"waypoint_error": "m", "final_error": "m", "heading_error": "rad"}


def replay(policy: Policy, datasets: Sequence[Path], split: str) -> dict:
    """Each error is an episode's mean over its frames, and then the mean over episodes."""
    episodes, recordings, frames = list[np.ndarray](), set[str](), 0
    for folder in datasets:
        data = Description.read(folder)
        if data.task != "point" or policy.rig not in (None, data.rig):
            raise InputError(
                f"{folder} has other cameras than the policy, or another task. Import the recordings with the "
                "profile that it was trained for, or fine-tune it with `sft.new_cameras`."
            )
        if not data.files_of(split):
            raise InputError(f"{folder} has no {split} recordings. Import three or more, or give --split {split}.")
        for own in (Frames(folder, [number]) for number in data.files_of(split)):
            episodes, frames = episodes + _errors(policy, own), frames + len(own)
            recordings.update(data.fingerprints[index] for index in own["scene_index"])
    columns = dict(zip(ERRORS, np.transpose(episodes).tolist(), strict=True))
    return {
        "recordings": len(recordings),
        "episodes": len(episodes),
        "frames": frames,
        **{name: float(np.mean(column)) for name, column in columns.items()},
        "intervals": {name: normal(column) for name, column in columns.items()},
    }


def _errors(policy: Policy, frames: Frames) -> list[np.ndarray]:
    """The episodes of one file, stepped together."""
    starts = np.flatnonzero(frames["frame_index"] == 0)
    lengths, states = np.diff(starts, append=len(frames)), [EpisodeState(seed) for seed in range(len(starts))]
    errors = np.empty((len(frames), len(ERRORS)))
    for step in range(lengths.max()):
        live = np.flatnonzero(lengths > step)
        rows, memories = starts[live] + step, [states[episode] for episode in live]
        poses, action = frames["observation.state"][rows].astype(float), frames["action"][rows]
        given = zip(frames.images(rows), poses, to_world(poses, frames["observation.goal"][rows]), strict=True)
        seen = [Observation(step / FPS, *own) for own in given]
        if step % round(REASON_PERIOD * FPS) == 0:
            for state, decision in zip(memories, policy.reason(seen, memories), strict=True):
                if decision:
                    state.remember(decision)
        guess = np.array([own.waypoints.take(range(HORIZON), 0, mode="clip") for own in policy.act(seen, memories)])
        apart = np.linalg.norm(guess[..., :2] - action[..., :2], axis=-1)
        askew = np.abs(wrap(guess[..., 2] - np.arctan2(action[..., 2], action[..., 3])))
        errors[rows] = np.column_stack([apart.mean(1), apart[:, -1], askew.mean(1)])
    return [own.mean(0) for own in np.split(errors, starts[1:])]
