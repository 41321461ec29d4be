"""Which of a recording's topics are used, and the robot that they describe."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.data.logs.log import Log
from wayforge.robots.profile import Mounted, Profile
from wayforge.settings import explain

_RADIUS = 0.25  # m, of a robot that has no profile
_SIDES = "front", "left", "back", "right"


def robot_in(
    log: Log, given: Profile | None, cameras: Sequence[str], odometry: str | None, earlier: Profile | None
) -> Profile:
    """A profile in which every camera has its topic and its lens.

    The options count most, then the given profile, then the recording, and then an `earlier` recording.
    """
    if missing := [
        what for what, found in (("camera", log.cameras), ("odometry", log.odometries or odometry)) if not found
    ]:
        raise InputError(f"it has no {' and no '.join(missing)}. Labels need both. {log.listing()}")
    given = given or log.profile
    odometry = _chosen(log, odometry or (given.odometry if given else None), log.odometries, "odometry")
    if given and cameras and len(cameras) != len(given.cameras):
        raise InputError(
            f"give --camera once for each of the profile's cameras, in order: {', '.join(given.rig.names)}."
        )
    mounted: list[Mounted] = []
    for number in range(len(given.cameras) if given else len(cameras) or 1):
        own, before = (known.cameras[number] if known else None for known in (given, earlier))
        likely = [topic for topic in log.cameras if own and own.name in topic]
        likely = likely or (log.cameras if not given or len(given.cameras) == 1 else [])
        topic = _chosen(log, cameras[number] if cameras else getattr(own, "topic", None), likely, "camera")
        lens = (own and own.calibration) or _or(before and before.calibration, log.lens, topic)
        fields = own.model_dump() if own else _or(before and before.model_dump(), log.mount, topic, odometry)
        if not own:
            side = _SIDES[round(fields["yaw"] / (math.pi / 2)) % 4]
            fields["name"] = side + str(number) * any(other.name == side for other in mounted)
        mounted.append(_checked(Mounted, fields | {"topic": topic, "calibration": lens}))
    fields = given.model_dump() if given else {"body": earlier.body if earlier else _body_around(mounted)}
    return _checked(Profile, fields | {"cameras": mounted, "odometry": odometry})


def _chosen(log: Log, named: str | None, candidates: Sequence[str], option: str) -> str:
    if named:
        spellings = (own + end for own in (named, "/" + named) for end in ("", "/compressed"))
        if found := next(filter(lambda topic: log.has(topic, option), spellings), None):
            return found
        raise InputError(f"it has no usable {named}. Choose another with --{option}. {log.listing()}")
    if len(candidates) != 1:
        raise InputError(f"choose among {', '.join(candidates or log.cameras)} with --{option}. {log.listing()}")
    return candidates[0]


def _or(known: Any, find: Callable, *topics: str) -> Any:
    """The later parts of a split bag lack what was sent only once."""
    try:
        return find(*topics)
    except InputError:
        if known:
            return known
        raise


def _checked(kind: Any, fields: Any) -> Any:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"its cameras cannot be used. {explain(error)} Give --robot a profile.") from error


def _body_around(cameras: Sequence[Mounted]) -> Body:
    radius = min(max(_RADIUS, *(math.hypot(own.forward, own.left) + 0.05 for own in cameras)), 1)
    warnings.warn(
        f"a recording does not give the robot's size, so robot.yaml guesses a radius of {radius:.2f} m.", stacklevel=1
    )
    return Body(round(radius, 2), round(min(max(0.1, *(own.elevation + 0.1 for own in cameras)), 3), 2))
