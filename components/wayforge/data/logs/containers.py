"""The messages of ROS 1 bags, MCAP and rosbag2's SQLite, in the order that they were written.

No index is read. Those of a long log fill the memory, and a recorder that was killed leaves none.
"""

import bz2
import io
import sqlite3
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, normalize, read_bytes, read_uint32

from wayforge.contracts.errors import InputError

_ZSTD, _LARGEST = b"\x28\xb5\x2f\xfd", 2**30  # bytes in a record
_DAMAGE = EOFError, LookupError, OSError, ReaderError, RuntimeError, ValueError, struct.error, sqlite3.Error, zstandard.ZstdError  # fmt: skip  # noqa: E501
_INFLATERS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(read_across_frames=True),
}


class Channel(NamedTuple):
    topic: str
    kind: str
    encoding: str
    """`ros1`, `cdr`, or one that is not ROS's."""


class Message(NamedTuple):
    channel: Channel
    received: float
    data: bytes


class Container:
    """One file. Reading ends at damage, or skips it, and sets `damaged`."""

    def __init__(self, path: Path) -> None:
        self.path, self.damaged, self._channels = path, False, dict[int, Channel]()
        readers = {b"#ROSBAG V2.0\n": self._ros1, b"\x89MCAP0\r\n": self._mcap, b"SQLite format 3": self._sqlite}
        with path.open("rb") as file:
            self._zipped = file.read(4) == _ZSTD
        with self._open() as file:
            start = b"".join(self._guarded(file.read(16) for _ in range(1)))
        if not (known := [read for magic, read in readers.items() if start.startswith(magic)]):
            raise InputError("it is not a ROS 1 bag, an MCAP file, a rosbag2 or a LeRobot dataset. Check the path.")
        self._read = known[0]

    def __iter__(self) -> Iterator[Message]:
        with self._open() as file:
            for message in self._guarded(self._read(file)):
                if message.channel.encoding == "cdr" and message.data.startswith(_ZSTD):
                    message = message._replace(
                        data=b"".join(self._guarded(_inflated("zstd", own) for own in [message.data]))
                    )
                yield message

    def _open(self) -> BinaryIO:
        return io.BufferedReader(zstandard.open(self.path)) if self._zipped else self.path.open("rb")  # type: ignore[return-value]

    def _guarded(self, items: Iterator) -> Iterator:
        try:
            yield from items
        except _DAMAGE:
            self.damaged = True

    def _ros1(self, file: BinaryIO) -> Iterator[Message]:
        file.read(13)
        header = Header.read(file, RecordType.BAGHEADER)
        self.damaged |= not header.get_uint64("index_pos")
        read_bytes(file, read_uint32(file))
        yield from self._ros1_records(file)
        self.damaged |= file.tell() < header.get_uint64("index_pos")

    def _ros1_records(self, file: Any) -> Iterator[Message]:
        while file.peek(1):
            header, size = Header.read(file), min(read_uint32(file), _LARGEST)
            if (operation := header.get_uint8("op")) == RecordType.CHUNK:
                # A chunk that was never closed has no size yet.
                chunk = (_inflated(header.get_string("compression"), own) for own in [file.read(size or _LARGEST)])
                for records in self._guarded(chunk):
                    yield from self._guarded(self._ros1_records(io.BufferedReader(io.BytesIO(records))))
                continue
            data = read_bytes(file, size)
            if operation == RecordType.MSGDATA:
                yield Message(self._channels[header.get_uint32("conn")], header.get_time("time") / 1e9, data)
            elif operation == RecordType.CONNECTION:
                kind = Header.read(io.BytesIO(struct.pack("<I", size) + data)).get_string("type")
                self._channels[header.get_uint32("conn")] = _channel(header.get_string("topic"), kind, "ros1")

    def _mcap(self, file: BinaryIO) -> Iterator[Message]:
        file.read(8)
        yield from self._mcap_records(file, {0: "no schema"}, whole=True)

    def _mcap_records(self, file: BinaryIO, kinds: dict[int, str], whole: bool = False) -> Iterator[Message]:
        while (prefix := file.read(9)) or whole:
            operation, size = struct.unpack("<BQ", prefix)
            data = file.read(min(size, _LARGEST))
            if operation == 6:
                yield from self._guarded(self._mcap_chunk(data, kinds, len(data) == size))
            if len(data) < size or not operation:
                raise EOFError
            if operation == 5:
                channel, _, received = struct.unpack_from("<HIQ", data)
                yield Message(self._channels[channel], received / 1e9, data[22:])
            elif operation == 3:
                kinds[int.from_bytes(data[:2], "little")] = _text(data, 2)[0]
            elif operation == 4:
                (number, schema), (topic, end) = struct.unpack_from("<HH", data), _text(data, 4)
                self._channels[number] = _channel(topic, kinds[schema], _text(data, end)[0])
            elif operation == 15:  # the end of the data
                return

    def _mcap_chunk(self, data: bytes, kinds: dict[int, str], whole: bool) -> Iterator[Message]:
        (checksum,), (compression, end) = struct.unpack_from("<I", data, 24), _text(data, 28)
        records = _inflated(compression, data[end + 8 :])
        if whole and checksum not in (0, zlib.crc32(records)):
            raise ValueError("a chunk does not match its checksum")
        yield from self._mcap_records(io.BytesIO(records), kinds)

    def _sqlite(self, file: BinaryIO) -> Iterator[Message]:
        with tempfile.NamedTemporaryFile() as plain:
            while self._zipped and (block := file.read(2**20)):
                plain.write(block)
            plain.flush()
            path = Path(plain.name if self._zipped else self.path).resolve()
            mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
            with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
                database.execute("PRAGMA writable_schema=ON")  # or a file that was cut short is refused whole
                topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
                channels = {number: _channel(*rest) for number, *rest in topics}
                for number, received, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
                    yield Message(channels[number], received / 1e9, data)


def _channel(topic: str, kind: str, encoding: str) -> Channel:
    return Channel(normalize("/" + topic), kind.replace("/", "/msg/") if kind.count("/") == 1 else kind, encoding)


def _inflated(compression: str, data: bytes) -> bytes:
    """As much as there is, if the data was cut short."""
    return data if compression in ("", "none") else _INFLATERS[compression]().decompress(data)


def _text(data: bytes, at: int) -> tuple[str, int]:
    """One of MCAP's strings, and where it ends."""
    end = at + 4 + struct.unpack_from("<I", data, at)[0]
    return data[at + 4 : end].decode(), end
