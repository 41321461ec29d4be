"""Questions about the video so far, each one token, with a one-token answer from the scene's ground truth.

They follow every prompt, in training and on the robot. The expert reads the states from which they are answered.
"""

import math
from typing import NamedTuple

import numpy as np

BINS = 48
ANSWERS = [f"<answer_{index}>" for index in range(BINS)]


class Question(NamedTuple):
    low: float
    high: float
    power: float = 1.0
    """Under 1, bins are finer near zero."""

    def bins(self, values: np.ndarray) -> np.ndarray:
        low, high, values = (np.sign(one) * np.abs(one) ** self.power for one in (self.low, self.high, values))
        return ((values - low) / (high - low) * BINS).clip(0, BINS - 1).astype(int)

    def value(self, index: int) -> float:
        """The middle of a bin."""
        low, high = (math.copysign(abs(one) ** self.power, one) for one in (self.low, self.high))
        middle = low + (index + 0.5) / BINS * (high - low)
        return math.copysign(abs(middle) ** (1 / self.power), middle)


QUESTIONS = {
    "left": Question(0, 14, 0.7),  # how many metres of the route are left?
    "beyond": Question(-np.pi, np.pi),  # at what bearing is the route, 5 m on?
    "further": Question(-np.pi, np.pi, 0.7),  # and 2.5 m on?
    "way": Question(-np.pi, np.pi, 0.6),  # and 0.8 m on?
    "aside": Question(-0.5, 0.5, 0.6),  # how far to the left of the route is the robot?
    "obstacle": Question(0, 3),  # which kind is next: none, a bar, a gap or a beam?
    "reach": Question(-0.9, 2.3),  # how far ahead is it?
    "level": Question(0, 1.25),  # how high is the bar or the beam, or how wide the gap?
}
ASKED = [f"<ask_{name}>" for name in QUESTIONS]
_OBSTACLES = ("", "Step over a bar {:.2f} m high", "Sidle through a gap {:.2f} m wide", "Duck under a beam {:.2f} m up")


def in_words(chances: np.ndarray) -> str:
    """The likeliest answers, from chances [questions, BINS]."""
    said = {
        name: own.value(best) for (name, own), best in zip(QUESTIONS.items(), chances.argmax(1).tolist(), strict=True)
    }
    way = f"{abs(math.degrees(said['further'])):.0f}° to the {'left' if said['further'] > 0 else 'right'}"
    text = f"About {said['left']:.0f} m remain, and the route lies {way}."
    if obstacle := _OBSTACLES[round(said["obstacle"])].format(said["level"]):
        text += f" {obstacle}, {abs(said['reach']):.1f} m {'ahead' if said['reach'] > 0 else 'back'}."
    return text
