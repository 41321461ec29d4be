import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import MotionObservation, moved
from wayforge.contracts.policy import EpisodeState
from wayforge.models.whole_body.config import History
from wayforge.models.whole_body.memory import HALTING, Navigator, history_ages
from wayforge.models.whole_body.target import PLANAR, ROTATION, as_frames, as_target

STILL = np.eye(36)[3]


def test_the_target_holds_relative_rotations_ignores_the_anchors_pose_and_inverts_exactly():
    rng = np.random.default_rng(0)
    angles = rng.uniform(-1.3, 1.3, (50, 37, 3))
    angles[..., 0] = np.cumsum(rng.uniform(0, 0.3, (50, 37)), 1) + rng.uniform(-3, 3, (50, 1))  # past half a turn
    turns = Rotation.from_euler("ZYX", angles.reshape(-1, 3)).as_quat(scalar_first=True).reshape(50, 37, 4)
    chunks = np.concatenate([rng.normal(size=(50, 37, 3)), turns, rng.normal(size=(50, 37, 29))], -1)
    target = as_target(chunks)
    angles[..., 0] -= angles[:, :1, 0].copy()
    columns = Rotation.from_euler("ZYX", angles[:, 1:].reshape(-1, 3)).as_matrix().transpose(0, 2, 1)[:, :2]
    np.testing.assert_allclose(target[..., ROTATION], columns.reshape(50, 36, 6), atol=1e-9)
    np.testing.assert_allclose(target[..., PLANAR][..., 2], angles[:, 1:, 0], atol=1e-9)
    np.testing.assert_allclose(as_target(moved(np.array([30, -4, 2.0]), chunks)), target, atol=1e-9)
    back = as_frames(chunks[:, 0], target)
    back[..., 3:7] *= np.sign((back[..., 3:7] * turns[:, 1:]).sum(-1, keepdims=True))
    np.testing.assert_allclose(back, chunks[:, 1:], atol=1e-9)


def test_history_keeps_to_its_budget_and_favours_recent_frames():
    history = History(budget=96, grids=((4, 4), (2, 4), (2, 2)))
    ages = history_ages(history, 400)
    assert sum(rows * columns for rows, columns in history.slots) == 96 and ages.shape == (400, 20)
    assert ages[5].tolist() == [*range(6), *[-1] * 14] and (np.diff(ages[19:]) > 0).all()
    quarters = np.histogram(ages[100:, 1:] / np.arange(100, 400)[:, None], 4, (0, 1))[0]
    assert quarters[0] > 2 * quarters[1] > quarters[3] > 0
    with pytest.raises(ValueError, match="at least the first grid"):
        History(budget=7)


class Listener(Navigator):
    rig, history, arrives = Rig((Camera("front"),), 16, 16), History(), 40

    def predict(self, situation):
        self.heard = situation
        return situation.committed, np.isfinite(situation.trail[..., 0]).sum(1) == self.arrives, [""]


def sight(step, delay=6):
    committed = np.tile(STILL + step * np.eye(36)[0], (1 + delay, 1))
    return MotionObservation(step / 2, np.full((1, 16, 16, 3), step, np.uint8), STILL, "Gå till köket 🙂", committed)


def test_a_live_episode_is_remembered_as_training_assumes_and_halts_before_it_stops():
    policy, state = Listener(), EpisodeState(0)
    for step, ages in enumerate(history_ages(policy.history, policy.arrives + HALTING)):
        (chunk,), heard = policy.act([sight(step)], [state]), policy.heard
        assert heard.ages[0].tolist() == ages.tolist() and heard.instructions == ["Gå till köket 🙂"]
        assert heard.images[0, ages >= 0, 0, 0, 0, 0].tolist() == (step - ages[ages >= 0]).tolist()
        assert heard.trail[0, :, 0].tolist() == list(range(step, -1, -1)) and heard.prefix[0] == 6
        assert (heard.halting[0], chunk.stop) == (step >= policy.arrives, step == policy.arrives + HALTING - 1)


def test_a_latency_that_the_model_cannot_allow_for_is_refused():
    for delay in (4, 12):
        with pytest.raises(InputError, match="latency"):
            Listener().act([sight(0, delay)], [EpisodeState(0)])
