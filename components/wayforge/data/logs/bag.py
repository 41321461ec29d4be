"""A ROS recording of one or more files as a `Log`."""

import contextlib
import heapq
import math
import re
import statistics
import warnings
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from wayforge.contracts.errors import InputError
from wayforge.data.logs.containers import Channel, Container, Message
from wayforge.data.logs.log import Pose, Shot
from wayforge.data.logs.transforms import Tree, link_of
from wayforge.robots import messages as ros
from wayforge.robots.lens import Lens
from wayforge.robots.profile import Profile

_TF_SURVEYED, _TRIES = 5000, 10  # messages of /tf that are read for the robot's shape; of a topic, to find a whole one
_SHUFFLED = 5.0  # s by which a message may be written after a later one
_SAME_CLOCK, _WINDOW = 0.5, 200  # s by which stamps of one clock may trail; images over which two clocks are compared


@cache
def _decoder(encoding: str) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_JAZZY)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", ros.TF))
    return store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr


def _decoded(message: Message) -> Any:
    """None if it is damaged."""
    kind = ros.TF if message.channel.kind == "tf/msg/tfMessage" else message.channel.kind
    with contextlib.suppress(SerdeError, AssertionError, ValueError, IndexError):
        return _decoder(message.channel.encoding)(message.data, kind)
    return None


class Bag:
    """Opening one reads it through once, to learn its topics."""

    def __init__(self, name: str, files: Sequence[Path]) -> None:
        self.name, self._parts = name, [Container(file) for file in files]
        self._counts, self._first, self._tree = Counter[Channel](), dict[str, Any](), Tree()
        self._pictured, self.odometries, self._unusable = list[str](), list[str](), dict[str, str]()
        self._ordered, latest = True, -math.inf
        for message in chain(*self._parts):
            self._counts[message.channel] += 1
            self._ordered &= message.received > latest - _SHUFFLED or "static" in message.channel.topic
            latest = max(latest, message.received)
            if message.channel.encoding in ("ros1", "cdr"):
                self._survey(message)
        for part in (part for part in self._parts if part.damaged):
            warnings.warn(f"{part.path} is cut short or damaged. What could be read of it is used.", stacklevel=1)
        self._links = [f"{parent}->{child}" for child, parent in self._tree.parents.items() if "odom" in parent]
        self.odometries = self.odometries or self._links
        twins = {f"{topic}/compressed" for topic in self._pictured}  # image_transport publishes each camera twice
        self.cameras = [topic for topic in self._pictured if topic not in twins]
        self.profile = None
        if ros.PROFILE_TOPIC in self._first:
            with contextlib.suppress(ValidationError):
                self.profile = Profile.model_validate_json(self._first[ros.PROFILE_TOPIC].data)

    def _survey(self, message: Message) -> None:
        (topic, kind, _), count = message.channel, self._counts[message.channel]
        if kind in (ros.TF, "tf/msg/tfMessage"):
            if (count <= _TF_SURVEYED or "static" in topic) and (transforms := _decoded(message)):
                self._tree.add(transforms)
        elif topic in self._first or count > _TRIES:
            return
        elif (kind in (ros.ODOMETRY, ros.CAMERA_INFO, ros.IMAGE, ros.COMPRESSED) or topic == ros.PROFILE_TOPIC) and (
            first := _decoded(message)
        ):
            try:
                if kind in (ros.IMAGE, ros.COMPRESSED):
                    ros.image_of(first)
                    self._pictured.append(topic)
            except ValueError as error:
                self._unusable[topic] = f": not a camera, since {error}"
                return
            self._first[topic] = first
            self.odometries += [topic] * (kind == ros.ODOMETRY)

    def listing(self) -> str:
        lines = [
            f"{topic}  {kind}  ({count}){'' if topic in self._first else self._unusable.get(topic, '')}"
            for (topic, kind, _), count in sorted(self._counts.items())
        ]
        return (
            "\n  ".join(["Its topics are:", *lines, *(f"{link}  in TF" for link in self._links)])
            if lines
            else "It is empty."
        )

    def has(self, topic: str, role: str) -> bool:
        if role == "camera":
            return topic in self._pictured
        parent, _, child = topic.partition("->")
        return topic in self.odometries or self._tree.parents.get(child) == parent

    def lens(self, camera: str) -> Lens:
        if (topic := ros.info_topic(camera)) not in self._first:
            raise InputError(
                f"there is no {topic} to say what lens {camera} has. Give --robot a profile with its calibration."
            )
        try:
            return ros.lens_in(self._first[topic], camera)
        except InputError as error:
            raise InputError(f"{topic} cannot be used: {error}") from error

    def mount(self, camera: str, odometry: str) -> dict[str, float]:
        base, height = odometry.partition("->")[2], 0.0
        if first := self._first.get(odometry):
            base, height = first.child_frame_id.lstrip("/") or "base_link", first.pose.pose.position.z
        return self._tree.mount(self._first[camera].header.frame_id.lstrip("/"), base, height)

    def events(self, cameras: Sequence[str], odometry: str) -> Iterator[Pose | Shot]:
        link, clocks, ahead = tuple(odometry.split("->")), {topic: _CameraClock() for topic in cameras}, None
        sources = (
            {own.topic for own in self._counts if re.fullmatch(r"tf2?(_msgs)?/msg/\w+Message", own.kind)}
            if len(link) == 2
            else {odometry}
        )
        for message in self._messages([*([topic] for topic in cameras), sources]):
            if not (content := _decoded(message)):
                continue
            if (topic := message.channel.topic) in clocks:
                stamp = ros.stamp_of(content) or message.received
                if ahead is not None and (time := clocks[topic].place(stamp, message.received + ahead)) is not None:
                    yield Shot(time, cameras.index(topic), partial(ros.image_of, content))
                continue
            for own in (own for own in content.transforms if link_of(own) == link) if len(link) == 2 else [content]:
                stamp = ros.stamp_of(own) or message.received
                ahead = stamp - message.received
                yield Pose(stamp, ros.placement_of(own.transform if len(link) == 2 else own.pose.pose))

    def _messages(self, streams: Sequence[Collection[str]]) -> Iterator[Message]:
        """In order of receipt. A file that a script wrote topic by topic is read once for each stream."""

        def read(topics: Collection[str]) -> Iterator[Message]:
            return (message for message in chain(*self._parts) if message.channel.topic in topics)

        if self._ordered:
            return read(set(chain(*streams)))
        return heapq.merge(*map(read, streams), key=lambda message: message.received)


class _CameraClock:
    """Stamps on the odometry's clock are trusted. Those of another are carried over by the times of receipt."""

    def __init__(self) -> None:
        self._ages = deque[float](maxlen=_WINDOW)

    def place(self, stamp: float, received: float) -> float | None:
        """`received` is on the odometry's clock. None for an image that is out of step with those before it."""
        self._ages.append(received - stamp)
        usual = statistics.median(self._ages)
        if len(self._ages) <= _TRIES:
            self._shared = abs(usual) < _SAME_CLOCK
        if self._shared:
            return stamp if -_SAME_CLOCK < received - stamp < _SHUFFLED else None
        return stamp + usual if abs(received - stamp - usual) < _SAME_CLOCK else None
