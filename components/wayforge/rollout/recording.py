"""A kept motion as rows: what the robot sees, what it should do, and the truth that questions ask about."""

import numpy as np

from wayforge.contracts.cameras import RANGE_COLUMNS
from wayforge.contracts.frames import between, compose, to_body
from wayforge.contracts.motion import CHUNK_FRAMES, CHUNK_PERIOD, RANGE_BANDS, TRACKER_RATE, moved, planar
from wayforge.render.renderer import Views
from wayforge.robots.g1.appearance import head_views, shoot
from wayforge.rollout.demonstration import Demonstration, vary_cameras
from wayforge.rollout.terms import Variation
from wayforge.rollout.traversal import Crossing
from wayforge.world.procedural.obstacles import BEHAVIOURS

_AT_AN_OBSTACLE, _IN_SIGHT = 0.8, 2.2  # m along the route within which a row has its behaviour, and is told of it
_SHOULDERS = 0.26  # m from the pelvis
_FARTHEST = 5.0  # m
_LOST = 0.15  # the share of recovery rows that are turned far enough to face a wall


def record(run: Crossing, variation: Variation) -> Demonstration:
    """Labels come from the edited reference. So do views, except in recovery rows."""
    reference, episode, rig, mjcf = run.reference, run.episode, run.humanoid.rig, run.humanoid.mjcf
    now, rng = np.arange(0, len(reference.frames), CHUNK_FRAMES), np.random.default_rng([episode.seed, 1])
    ahead = np.minimum(now[:, None] + 1 + np.arange(CHUNK_FRAMES), len(reference.frames) - 1)
    frames, start = reference.frames[now], np.array(episode.start)
    mounts, gains = vary_cameras(rig, len(now), variation, rng)
    kinds, gaps, obstacles = _next_obstacles(run, frames)
    behaviours = kinds * (np.abs(gaps) < _AT_AN_OBSTACLE)

    recovering = rng.random(len(now)) < variation.recovery
    offsets = _stray(run, frames, kinds, gaps, rng) * recovering[:, None]
    tracked = np.array(run.robot.frames[:: round(CHUNK_PERIOD * TRACKER_RATE)])[: len(now)]
    recovering[len(tracked) :], seen = False, frames.copy()
    seen[recovering] = tracked[recovering[: len(tracked)]]
    seen = moved(compose(compose(planar(frames), offsets), between(planar(frames), np.zeros(3))), seen)

    views, to_start = head_views(mjcf, rig, seen, mounts, gains), between(start, np.zeros(3))
    pictures, from_start = shoot(mjcf, run.renderer, views, seen), moved(to_start, reference.frames)
    reach = -to_body(obstacles[:, :3], seen)[:, 0]
    columns = {
        "observation.state": np.where((offsets.any(1) | recovering)[:, None], moved(to_start, seen), from_start[now]),
        "action": from_start[ahead],
        "stop": now == now[-1],
        "behaviour": behaviours,
        "world.stance": reference.stance[ahead],
        "world.start": np.tile(start, (len(now), 1)),
        "world.offset": offsets,
        "world.obstacle": np.column_stack([kinds, reach, obstacles[:, 3]]) * (kinds > 0)[:, None],
        "world.ranges": _ranges(views, pictures.depth).reshape(len(now), -1, len(RANGE_BANDS), RANGE_COLUMNS).min(1),
    }
    images = pictures.rgb.reshape(len(now), -1, *pictures.rgb.shape[1:])
    return Demonstration(images, columns, run.around.course.site.scene.fingerprint, episode.instruction)


def _next_obstacles(run: Crossing, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each frame: the nearest one's kind from 1, or 0; its metres ahead on the route; and its pose and level."""
    own, route = [run.episode.obstacles[number] for number in run.episode.own], run.around.route
    if not own:
        return np.zeros(len(frames), int), np.zeros(len(frames)), np.zeros((len(frames), 4))
    facts = np.array([(*obstacle.pose, obstacle.level) for obstacle in own])
    gaps = route.locate(facts[:, :2])[0] - route.locate(frames[:, :2])[0][:, None]
    gaps[(gaps <= -_AT_AN_OBSTACLE) | (gaps > _IN_SIGHT)] = np.inf
    nearest = np.abs(gaps).argmin(1)
    gaps, kinds = gaps[np.arange(len(frames)), nearest], np.array([1 + BEHAVIOURS.index(one.kind) for one in own])
    return kinds[nearest] * np.isfinite(gaps), gaps, facts[nearest]


def _stray(
    run: Crossing, frames: np.ndarray, kinds: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """[N, 3]: errors of pose in each frame's own axes, as large as there is room for."""
    room = run.around.course.clearance(frames[:, :2]) - _SHOULDERS
    room = np.minimum(room, np.append(room[1:], np.inf)).clip(0.05, 0.45)
    beam = kinds == 1 + BEHAVIOURS.index("squat")
    tight = (kinds > 0) & ~beam & (np.abs(gaps) < _AT_AN_OBSTACLE)
    along, aside, turn = rng.standard_normal((3, len(frames))) * rng.uniform(0.2, 1.6, len(frames))
    turn = np.where(tight, 0.1, np.where(rng.random(len(frames)) < _LOST, 0.7, 0.22)) * turn
    # Only an obstacle shows whether the robot is early or late.
    along *= np.select([tight & (gaps > 0.3), tight, beam & (gaps > 0.6) & (gaps < 1.3)], [0.07, 0.035, 0.12])
    places = np.column_stack([along, room * (0.55 * aside).clip(-1, 1)])
    route = run.around.route
    facing = planar(frames)[:, 2:] - route.at(route.locate(frames[:, :2])[0])[:, 2:]
    offsets = np.column_stack([to_body(facing * [0, 0, 1], places), turn.clip(-1.4, 1.4)])
    offsets[:2] = offsets[-4:] = 0  # a robot that stands cannot make up for anything
    return offsets


def _ranges(views: Views, depth: np.ndarray) -> np.ndarray:
    """[N, bands, columns]: how far away, seen from above, the nearest thing is that each strip shows at each height."""
    focal, centre_x, centre_y = views.intrinsics.T[..., None, None].astype(np.float32)
    across = (np.arange(views.width, dtype=np.float32) + 0.5 - centre_x) / focal
    down = (np.arange(views.height, dtype=np.float32)[:, None] + 0.5 - centre_y) / focal
    axes = views.axes.transpose(1, 2, 0)[..., None, None].astype(np.float32)
    east, north, up = (depth * (right * across + below * down + forward) for right, below, forward in axes)
    away, height = np.hypot(east, north), np.where(depth > 0, up + views.positions[:, 2, None, None], np.inf)
    nearest = [np.min(away, 1, where=(height > low) & (height < high), initial=_FARTHEST) for low, high in RANGE_BANDS]
    return np.minimum.reduceat(np.stack(nearest, 1), np.arange(RANGE_COLUMNS) * views.width // RANGE_COLUMNS, -1)
