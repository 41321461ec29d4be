"""Many G1s in MuJoCo, each following a motion of the library among its solids, and each with its own hardships."""

import copy
from functools import lru_cache
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import rollout

from wayforge.contracts.frames import to_body
from wayforge.contracts.motion import CHUNK_PERIOD, FRAME, JOINTS, TRACKER_RATE
from wayforge.robots.g1 import features
from wayforge.robots.g1.features import AHEAD, CUES, DAMPING, MEMORY, MOVED, POINTS, STIFFNESS, as_cues, landmarks
from wayforge.robots.g1.model import SUBSTEPS, TIMESTEP, TORSO, set_gains, world_model
from wayforge.robots.g1.noise import PUSH_STEPS, SMOOTHNESS, displaced, draw_phases, waver
from wayforge.training.tracker.clearance import FAR, clearances, hull
from wayforge.training.tracker.config import Hardships, Reward
from wayforge.training.tracker.motions import Library
from wayforge.training.tracker.reward import point_errors, reward_terms

CHUNK = round(CHUNK_PERIOD * TRACKER_RATE)
_WINDOW = np.arange(CHUNK + AHEAD[-1])
_LONGEST, _HELD = 7 * TRACKER_RATE, round(1.5 * TRACKER_RATE)  # steps of an episode, and of its reference's last frame
_FROZEN, _SHOVED, _NUDGED = 0.06, 0.25, 0.25  # shares of episodes: the reference stops dead; hard pushes; light ones
_NUDGE = 50.0  # N; after a harder push, the robot is not blamed for what it touches
_AMBUSH = -30, 35  # steps before a foot rises over a bar, between which the push begins
_RECOVERY = 2 * TRACKER_RATE  # steps
_SOON = np.array([0, 8, 20, 40])  # steps ahead at which the critic is told the reference's clearance
# Standard deviations: of the pelvis's position and rotation, and of the angles; then of the gyro and the joints' rates.
_BIAS, _JITTER = (
    np.repeat([0, 0.004, 0.008, 0.005], [2, 1, 3, JOINTS]),
    np.repeat([0.0007, 0.003, 0.002], [3, 3, JOINTS]),
)
_RATE_JITTER = np.repeat([0.05, 0.3], [3, JOINTS])
_EPISODE = np.dtype(
    [
        *((name, int) for name in ("row", "last", "left", "motion", "phase", "smoothness", "delay", "step", "push")),
        *((name, float) for name in ("noise", "sensors", "drift", "friction", "payload", "hardest", "gap")),
        ("shift", float, 2),
        ("force", float, 2),
        ("bias", float, len(_BIAS)),
    ]
)
SECRETS_MIRROR = features.joined(
    features.POINTS_MIRROR, (np.arange(2), np.array([1.0, -1.0])), (np.arange(9 + len(_SOON)), np.ones(9 + len(_SOON)))
)


class Outcome(NamedTuple):
    """Each is [R]. A robot whose episode is `over` has already begun another."""

    reward: np.ndarray
    fell: np.ndarray
    over: np.ndarray
    foot_error: np.ndarray
    touching: np.ndarray


class Arena:
    def __init__(self, library: Library, robots: int, hardships: Hardships, reward: Reward, threads: int) -> None:
        self._library, self._hardships, self._weights = library, hardships, dict(reward)
        self._marks, self._hull = landmarks(library.mjcf), hull(library.mjcf)
        self._world = lru_cache(2048)(lambda motion: world_model(library.mjcf, library.boxes[motion]))
        model = self._world(0)
        self._models, self._torso = [model] * robots, model.body(TORSO).id
        self._data, self._pool = (
            [mujoco.MjData(model) for _ in range(threads)],
            rollout.Rollout(nthread=threads if threads > 1 else 0),
        )
        self._controls = np.zeros((robots, SUBSTEPS, JOINTS + 6 * model.nbody))
        self._forces = self._controls[..., JOINTS:].reshape(robots, SUBSTEPS, -1, 6)
        self._states, self._accelerations = np.zeros((robots, 1 + FRAME + model.nv)), np.zeros((robots, model.nv))
        self._frames, self._speeds = self._states[:, 1 : 1 + FRAME], self._states[:, 1 + FRAME :]
        self._episodes, self._cues = np.zeros(robots, _EPISODE), np.zeros((robots, CUES))
        self._memory, self._targets = np.zeros((robots, MEMORY)), np.zeros((robots, JOINTS))
        self._wanted, self._truly_wanted = np.zeros((2, robots, len(_WINDOW), CUES))
        self.chunks = np.zeros((robots, len(_WINDOW), FRAME))
        """The reference that each robot was last given, before noise was added."""
        self.steps = self._episodes["step"]
        """How far into its chunk each robot is."""

    def begin(self, rng: np.random.Generator) -> None:
        """Start every robot afresh. All that follows depends on `rng` and the actions alone."""
        self.rng, everyone = rng, np.arange(len(self._models))
        self._restart(everyone)
        self._episodes["left"] = rng.integers(self._episodes["left"]) + 1  # or they would all end together
        self._sense(everyone)

    def step(self, actions: np.ndarray) -> Outcome:
        """Add `actions` [R, MOVED] to `self.feed_forward`, for 20 ms."""
        episodes, library, targets = self._episodes, self._library, self.feed_forward.copy()
        targets[:, :MOVED] += actions
        jerk = targets[:, :MOVED] - 2 * self._memory[:, POINTS:-MOVED] + self._memory[:, -MOVED:]
        self._push()
        self._simulate(targets)
        self._memory = features.next_memory(self._memory, self._sensed_cues, targets)

        before, wanted_before = self._cues, self._clean()
        episodes["row"] = np.minimum(episodes["row"] + 1, episodes["last"])
        episodes["left"] -= 1
        episodes["step"] += 1
        frames, wanted = np.ascontiguousarray(self._frames), self._clean()
        self._cues = as_cues(self._marks, frames)
        episodes["gap"] = clearances(self._hull, frames, library.boxes, episodes["motion"])
        reeling = (episodes["push"] >= 0) & (np.hypot(*episodes["force"].T) > _NUDGE)
        gaps = np.where(reeling, FAR, episodes["gap"])
        terms = reward_terms(self._cues, wanted, self._cues - before, wanted - wanted_before, jerk, gaps)
        reward = np.average([terms[name] for name in self._weights], 0, list(self._weights.values()))
        metres, radians = point_errors(self._cues, wanted)
        fell = (wanted[:, 2] - frames[:, 2] > 0.3) | (frames[:, 2] < 0.3) | (radians[:, 0] > 1.3) | (metres[:, 0] > 1.5)
        over = fell | (episodes["left"] <= 0)

        self._restart(np.flatnonzero(over))
        self._send_chunks(np.flatnonzero(episodes["step"] == CHUNK))
        self._sense(np.flatnonzero(over))
        return Outcome(reward, fell, over, metres[:, 1:3].mean(1), terms["contact"] < 0)

    def noiseless(self) -> tuple[np.ndarray, np.ndarray]:
        """`features` and `feed_forward`, as they would be if the reference were clean."""
        seen = features.observe(self._sensed_cues, self.rates, self._memory, self._truly_wanted, self.steps)
        return seen, features.feed_forward(self._truly_wanted, self.steps)

    def secrets(self) -> np.ndarray:
        """[R, len(SECRETS_MIRROR[0])]: what only the critic is told."""
        episodes, poses = self._episodes, self._cues[:, [0, 1, 5]] * [0, 0, 1]
        errors = (self._clean() - self._cues)[:, :POINTS].reshape(-1, 4, 6)
        errors[..., :2], errors[..., 5] = to_body(poses[:, None], errors), np.sin(errors[..., 5])
        features.compress(errors := errors.ravel())
        known = "noise", "sensors", "delay", "friction", "payload", "gap"
        nearness = np.exp(-np.abs(episodes["push"]) / 25)
        return np.column_stack(
            [
                errors.reshape(-1, POINTS),
                to_body(poses, episodes["force"]) * nearness[:, None],
                np.hypot(*episodes["force"].T) * nearness,
                np.tanh(episodes["push"] / 15),
                episodes["step"],
                *(episodes[name] for name in known),
                self._library.gaps[np.minimum(episodes["row"][:, None] + _SOON, episodes["last"][:, None])],
            ]
        )

    def _clean(self) -> np.ndarray:
        """The cues that are due, where the robot's odometry puts them."""
        cues = self._library.cues[self._episodes["row"]]
        cues[:, :POINTS].reshape(-1, 4, 6)[..., :2] += self._episodes["shift"][:, None]
        return cues

    def _simulate(self, targets: np.ndarray) -> None:
        late = np.arange(SUBSTEPS) < self._episodes["delay"][:, None]
        self._controls[..., :JOINTS] = np.where(late[..., None], self._targets[:, None], targets[:, None])
        states, _ = self._pool.rollout(
            self._models,
            self._data,
            self._states,
            self._controls,
            control_spec=mujoco.mjtState.mjSTATE_CTRL.value | mujoco.mjtState.mjSTATE_XFRC_APPLIED.value,
            initial_warmstart=self._accelerations,
            skip_checks=True,
            nstep=SUBSTEPS,
            state=np.empty((len(targets), SUBSTEPS, self._states.shape[1])),
        )
        self._states[:], self._targets = states[:, -1], targets
        self._accelerations = (states[:, -1, 1 + FRAME :] - states[:, -2, 1 + FRAME :]) / TIMESTEP

    def _push(self) -> None:
        """`push` counts the steps since one began, and is negative while it is awaited."""
        episodes = self._episodes
        episodes["push"] += episodes["hardest"] > 0
        self._forces[episodes["push"] == PUSH_STEPS] = 0
        for robot in np.flatnonzero(episodes["push"] == 0):
            self._forces[robot, :, self.rng.choice([1, self._torso]), :2] = episodes["force"][robot]
        self._plan_pushes(np.flatnonzero(episodes["push"] == _RECOVERY))

    def _plan_pushes(self, robots: np.ndarray) -> None:
        """They are drawn ahead so that the critic can be told, or their shock would drown what the actions did."""
        episodes, rng, count = self._episodes, self.rng, len(robots)
        directions, sizes = rng.uniform(-np.pi, np.pi, count), episodes["hardest"][robots] * np.sqrt(rng.random(count))
        episodes["force"][robots] = sizes[:, None] * np.column_stack([np.cos(directions), np.sin(directions)])
        episodes["push"][robots] = -rng.integers(10, 3 * TRACKER_RATE, count)

    def _sense(self, restarted: np.ndarray) -> None:
        episodes = self._episodes
        jitter = self.rng.standard_normal((len(episodes), len(_JITTER) + len(_RATE_JITTER)), np.float32)
        jitter = jitter * episodes["sensors"][:, None]
        self.sensed = displaced(self._frames, episodes["bias"] + _JITTER * jitter[:, : len(_JITTER)])
        self.rates = self._speeds[:, 3:] + _RATE_JITTER * jitter[:, len(_JITTER) :]
        self._sensed_cues = as_cues(self._marks, self.sensed)
        self._memory[restarted] = features.first_memory(self._sensed_cues[restarted])
        # It starts on the move, so a step ago it was where the reference was.
        rows = episodes["row"][restarted]
        ahead = self._library.cues[np.minimum(rows + 1, episodes["last"][restarted])]
        self._memory[restarted, :POINTS] -= (ahead - self._library.cues[rows])[:, :POINTS]
        self.features = features.observe(self._sensed_cues, self.rates, self._memory, self._wanted, self.steps)
        self.feed_forward = features.feed_forward(self._wanted, self.steps)

    def _send_chunks(self, robots: np.ndarray) -> None:
        episodes, rng = self._episodes, self.rng
        wander = 0.5 * episodes["drift"][robots, None] * rng.standard_normal((len(robots), 2))
        episodes["shift"][robots] = np.sqrt(0.75) * episodes["shift"][robots] + wander
        episodes["step"][robots], own = 0, episodes[robots]
        clean = self._library.frames[np.minimum(own["row"][:, None] + _WINDOW, own["last"][:, None])]
        clean[..., :2] += own["shift"][:, None]
        noisy = waver(clean, (own["phase"] - own["left"])[:, None] + _WINDOW, own["noise"], own["smoothness"], rng)
        self.chunks[robots] = clean
        for cues, frames in ((self._wanted, noisy), (self._truly_wanted, clean)):
            cues[robots] = as_cues(self._marks, frames.reshape(-1, FRAME)).reshape(-1, len(_WINDOW), CUES)

    def _restart(self, robots: np.ndarray) -> None:
        if not len(robots):
            return
        library, rng, count, most = self._library, self.rng, len(robots), self._hardships
        new = np.zeros(count, _EPISODE)
        new["row"] = library.draw_starts(rng, count)
        ambushed = (rng.random(count) < most.ambush) & bool(len(library.crossings))
        crossings, waits = rng.choice(library.crossings, ambushed.sum()), rng.integers(10, 25, ambushed.sum())
        starts = crossings - waits - rng.integers(*_AMBUSH, ambushed.sum())
        new["row"][ambushed] = np.maximum(starts, library.firsts[library.owners[crossings]])
        new["motion"] = library.owners[new["row"]]
        lengths = np.where(rng.random(count) < _FROZEN, rng.integers(1, _LONGEST // 2, count), _LONGEST)
        lengths[ambushed] = _LONGEST
        new["last"] = np.minimum(library.lasts[new["motion"]], new["row"] + lengths)
        new["left"] = np.minimum(new["last"] - new["row"] + _HELD, _LONGEST)
        new["phase"], new["smoothness"] = draw_phases(rng, count), rng.integers(len(SMOOTHNESS), size=count)
        for name in ("noise", "sensors", "drift", "payload"):
            new[name] = getattr(most, name) * rng.uniform(-0.35, 1, count).clip(0)
        new["delay"] = np.round(most.latency / TIMESTEP * rng.random(count) ** 2)
        new["friction"] = rng.uniform(*most.friction, count)
        new["hardest"] = rng.choice(
            [most.push, min(most.push, _NUDGE), 0], count, p=[_SHOVED, _NUDGED, 1 - _SHOVED - _NUDGED]
        )
        new["hardest"][ambushed], new["left"][ambushed] = most.push, crossings - new["row"][ambushed] + _RECOVERY
        new["bias"] = new["sensors"][:, None] * _BIAS * rng.standard_normal((count, len(_BIAS)))
        new["gap"] = library.gaps[new["row"]]
        self._episodes[robots], self._forces[robots], self._accelerations[robots] = new, 0, 0

        self._frames[robots], self._cues[robots] = library.frames[new["row"]], library.cues[new["row"]]
        self._targets[robots] = self._frames[robots, 7:]
        for robot, own in zip(robots, new, strict=True):
            self._models[robot] = model = self._build(own)
            later = library.frames[min(own["row"] + 1, own["last"])]
            mujoco.mj_differentiatePos(model, self._speeds[robot], 1 / TRACKER_RATE, self._frames[robot], later)
        self._send_chunks(robots)
        self._plan_pushes(robots)
        self._episodes["push"][robots[ambushed]] = -waits

    def _build(self, episode: np.void) -> mujoco.MjModel:
        model, rng, most = copy.copy(self._world(int(episode["motion"]))), self.rng, self._hardships
        model.geom_friction[:, 0] = episode["friction"]
        scales = 1 + most.mass * rng.uniform(-1, 1, model.nbody)
        scales[self._torso] += episode["payload"] / model.body_mass[self._torso]
        model.body_mass *= scales
        model.body_inertia *= scales[:, None]
        model.body_ipos[self._torso] += 0.2 * most.mass * rng.uniform(-1, 1, 3)
        set_gains(model, *(gains * (1 + most.motors * rng.uniform(-1, 1, JOINTS)) for gains in (STIFFNESS, DAMPING)))
        return model
