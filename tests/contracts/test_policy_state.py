import numpy as np
import pytest

from wayforge.contracts.policy import (
    REMEMBERED_DECISIONS,
    REMEMBERED_VIEWS,
    ActionChunk,
    Decision,
    EpisodeState,
    Observation,
)
from wayforge.contracts.scheduler import ChunkScheduler


def chunk(time, x=1.0):
    return ActionChunk(time, np.array([5, 0, np.pi / 2]), np.array([[x, 0, 0], [2 * x, 0, 0]]), np.array([False, True]))


def test_the_scheduler_plays_a_chunk_by_its_timestamp_and_never_past_its_end():
    scheduler = ChunkScheduler()
    scheduler.submit(chunk(10.0))
    scheduler.submit(chunk(9.0, x=7.0))
    pose, arrive = scheduler.target(10.25)
    assert arrive
    np.testing.assert_allclose(pose, [5, 2, np.pi / 2])
    np.testing.assert_allclose(scheduler.target(10.1)[0], [5, 1.4, np.pi / 2])
    assert scheduler.target(10.5) is None


def test_the_scheduler_refuses_nan():
    with pytest.raises(ValueError, match="finite"):
        ChunkScheduler().submit(chunk(0, np.nan))


def test_memory_stays_flat_however_long_the_episode():
    state = EpisodeState(0)
    for time in range(500):
        state.remember(Decision(Observation(time, np.ones((1, 2, 2, 3)), np.zeros(3), np.zeros(2)), np.zeros(3)))
    assert len(state.decisions) == REMEMBERED_DECISIONS
    assert sum(len(past.reference.images) for past in state.decisions) == REMEMBERED_VIEWS
