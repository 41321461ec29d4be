"""PPO (Schulman et al., 2017) with a privileged critic, and a learning rate that holds each update's KL to a target."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from wayforge.contracts.motion import TRACKER_RATE
from wayforge.robots.g1.features import MIRROR, MOVED, joined
from wayforge.training.tracker.arena import SECRETS_MIRROR, Arena, Outcome
from wayforge.training.tracker.config import TrackerTraining
from wayforge.training.tracker.network import Symmetric, descend

_CLIP, _CRITIC_RATE, _CRITIC_WIDTHS = 0.2, 1e-3, (256, 256, 128)
_WARM_UP = 16  # updates in which the critic learns alone; never more than a tenth of them
_FALL = 0.1  # lost on top of all the reward to come, whose most is about a half


class Experience(NamedTuple):
    known: torch.Tensor
    seen: torch.Tensor
    means: torch.Tensor
    actions: torch.Tensor
    noiseless: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor


def advantages(
    rewards: np.ndarray, values: np.ndarray, fell: np.ndarray, over: np.ndarray, discount: float, trace: float
) -> np.ndarray:
    """GAE [T, R], from `values` [T + 1, R]. An episode that ran out of time is worth what it was a step before."""
    following = np.where(fell, -_FALL, np.where(over, values[:-1], values[1:]))
    result = rewards + discount * following - values[:-1]
    for step in reversed(range(len(result) - 1)):
        result[step] += discount * trace * ~over[step] * result[step + 1]
    return result


class Learner:
    def __init__(self, actor: Symmetric, config: TrackerTraining) -> None:
        self.actor, self.config, self.rate, self.updates = actor, config, 1e-4, 0
        self.critic = Symmetric(joined(MIRROR, SECRETS_MIRROR), _CRITIC_WIDTHS, (np.arange(1), np.ones(1)), 0.05)
        self._actor_steps, self._critic_steps = actor.optimisers(self.rate), self.critic.optimisers(_CRITIC_RATE)
        self._parts: list[Any] = [actor, self.critic, *self._actor_steps, *self._critic_steps]
        self.total = -(-config.steps // (config.robots * config.horizon))

    def state(self) -> dict:
        return {"parts": [part.state_dict() for part in self._parts], "rate": self.rate, "updates": self.updates}

    def restore(self, state: dict) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self.rate, self.updates = state["rate"], state["updates"]

    def calibrate(self, arena: Arena) -> None:
        """Standardise the critic's inputs by what the actor meets in two seconds."""
        known = []
        for _ in range(2 * TRACKER_RATE):
            known.append(_known(arena))
            with torch.no_grad():
                arena.step(self.actor(self.actor.standardise(torch.from_numpy(arena.features))).numpy())
        self.critic.calibrate(torch.cat(known))

    def update(self, arenas: Sequence[Arena]) -> dict[str, float]:
        """Gather `horizon` steps of every robot, and learn from them. Returns figures of both."""
        config, done = self.config, self.updates / self.total
        noise, wanted_kl = (start * (end / start) ** done for start, end in (config.exploration, config.kl))
        experience, figures = self._gather_all(arenas, noise)
        logs = defaultdict(list)
        for _ in range(config.epochs):
            for rows in torch.randperm(len(experience.seen)).chunk(config.batches):
                batch = Experience(*(column[rows] for column in experience))
                error = (self.critic(batch.known)[:, 0] - batch.returns).square().mean()
                descend(100 * error, self._critic_steps, _CRITIC_RATE * (1 - 0.8 * done))
                logs["value_error"].append(error.item() ** 0.5)
                if self.updates >= min(_WARM_UP, self.total // 10):
                    logs["kl"].append(self._improve(batch, noise))
        if logs["kl"]:
            self.rate *= float(np.clip(wanted_kl / max(logs["kl"][-1], 1e-9), 0.3, 3) ** 0.15)
            figures["kl"] = logs["kl"][-1]
        self.updates += 1
        return figures | {"value_error": logs["value_error"][0], "learning_rate": self.rate}

    def _improve(self, batch: Experience, noise: float) -> float:
        means = self.actor(batch.seen)
        surprise = (batch.actions - batch.means).square() - (batch.actions - means).square()
        ratio = (surprise.sum(1) / (2 * noise**2)).clamp(max=2).exp()
        gain = torch.minimum(ratio * batch.advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * batch.advantages)
        swayed = (means - batch.noiseless).square().sum(1).mean() / (2 * noise**2)
        descend(self.config.consistency * swayed - gain.mean(), self._actor_steps, self.rate)
        return (means.detach() - batch.means).square().sum(1).mean().item() / (2 * noise**2)

    def _gather_all(self, arenas: Sequence[Arena], noise: float) -> tuple[Experience, dict[str, float]]:
        """A thread for each arena: while one is in MuJoCo, which releases the GIL, another does its bookkeeping."""
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(len(arenas), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            parts, outcomes = zip(*pool.map(lambda arena: self._gather(arena, noise), arenas), strict=True)
        torch.set_num_threads(threads)
        experience = Experience(*map(torch.cat, zip(*parts, strict=True)))
        outcome, gains = Outcome(*map(np.hstack, zip(*outcomes, strict=True))), experience.advantages
        figures = {
            "reward": outcome.reward.mean(),
            "foot_error": np.median(outcome.foot_error),
            "falls_a_minute": outcome.fell.mean() * 60 * TRACKER_RATE,
            "touching": outcome.touching.mean(),
        }
        standard = (gains - gains.mean()) / (gains.std() + 1e-9)
        return experience._replace(advantages=standard), {name: float(value) for name, value in figures.items()}

    @torch.no_grad()
    def _gather(self, arena: Arena, noise: float) -> tuple[Experience, Outcome]:
        config, actor, layers = self.config, self.actor, self.actor.layers()
        seen, known, means, actions, noiseless, outcomes = [], [_known(arena)], [], [], [], []
        for _ in range(config.horizon):
            clean, feed_forward = arena.noiseless()
            both = actor.standardise(torch.from_numpy(np.vstack([arena.features, clean])))
            mean, clean_mean = actor(both, layers).chunk(2)
            seen.append(both[: len(mean)])
            means.append(mean)
            noiseless.append(clean_mean + torch.from_numpy(feed_forward - arena.feed_forward)[:, :MOVED].float())
            actions.append(mean + noise * torch.from_numpy(arena.rng.standard_normal(mean.shape, np.float32)))
            outcomes.append(arena.step(actions[-1].numpy()))
            known.append(_known(arena))
        outcome, inputs = (
            Outcome(*map(np.array, zip(*outcomes, strict=True))),
            self.critic.standardise(torch.cat(known)),
        )
        values = self.critic(inputs).view(config.horizon + 1, -1).numpy()
        rewards = (1 - config.discount) * outcome.reward
        gains = advantages(rewards, values, outcome.fell, outcome.over, config.discount, config.trace)
        targets = (torch.tensor(column.ravel()).float() for column in (gains, gains + values[:-1]))
        return Experience(inputs[: gains.size], *map(torch.cat, (seen, means, actions, noiseless)), *targets), outcome


def _known(arena: Arena) -> torch.Tensor:
    return torch.from_numpy(np.hstack([arena.features, arena.secrets()], dtype=np.float32))
