"""Reading Tensile's kernel index files, which are MessagePack. Whatever is unfamiliar raises `Doubt`."""

import io
import zlib
from collections.abc import Iterator
from typing import Any

import msgpack

from strata_setup.host.paths import HostPath

MAX_UNPACKED = 96 << 20  # real shards reach about 10 MiB
_MAX_VALUE = 1 << 20  # a solution takes about 4 kB, and the mapping 60 kB
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, zlib.error, msgpack.UnpackException)


class Doubt(Exception):
    """Why the ids cannot be judged."""


def read_mapping(file: HostPath) -> dict[int, str]:
    """The name of each shard, by its first index."""
    try:
        return {int(index): str(name) for index, name in dict(_small(_contents(file))).items()}
    except _UNREADABLE as error:
        raise Doubt(f"{file.name} cannot be read as MessagePack") from error


def read_shard(file: HostPath) -> Iterator[tuple[int, dict[str, Any], str | None]]:
    """Each solution's index, problem type and name."""
    try:
        for packed in _packed_solutions(_contents(file)):
            fields = _wanted_fields(packed)
            name = str(fields["name"]) if "name" in fields else None
            yield int(fields["index"]), dict(fields["problemType"]), name
    except _UNREADABLE as error:
        raise Doubt(f"{file.name} is not a kernel index of a known form") from error


def _contents(file: HostPath) -> bytes:
    with file.open() as stream:
        data = stream.read(MAX_UNPACKED + 1)
    if file.name.endswith(".zlib"):
        data = zlib.decompressobj().decompress(data, MAX_UNPACKED + 1)
    if len(data) > MAX_UNPACKED:
        raise Doubt(f"{file.name} unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB")
    return data


def _packed_solutions(data: bytes) -> Iterator[memoryview]:
    fields = _fields(memoryview(data))
    version = _small(fields["format_version"]) if "format_version" in fields else 1
    if version == 1:
        reader = _Slicer(fields["solutions"])
        yield from (reader.next() for _ in range(reader.unpacker.read_array_header()))
    elif version == 2:  # flat (index, offset, length) triples, into one blob
        triples = _small(fields["solutions_index"])
        blob = memoryview(msgpack.unpackb(fields["solutions_blob"], max_array_len=0, max_map_len=0))
        for offset, length in zip(triples[1::3], triples[2::3], strict=True):
            yield blob[offset : offset + length]
    else:
        raise ValueError("unknown format_version")


def _wanted_fields(solution: memoryview) -> dict[str, Any]:
    """Three of its dozen. The buffer's limit refuses one that is too large to build."""
    unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=_MAX_VALUE, read_size=1 << 14)
    unpacker.feed(solution)
    fields = {}
    for _ in range(unpacker.read_map_header()):
        if (key := unpacker.unpack()) in ("index", "name", "problemType"):
            fields[key] = unpacker.unpack()
        else:
            unpacker.skip()
    return fields


class _Slicer:
    """Cuts packed data into its values without building them, which is several times faster."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.unpacker = msgpack.Unpacker(io.BytesIO(data), max_buffer_size=MAX_UNPACKED, read_size=1 << 14)

    def next(self) -> memoryview:
        start = self.unpacker.tell()
        self.unpacker.skip()
        return self._data[start : self.unpacker.tell()]


def _fields(packed: memoryview) -> dict[str, memoryview]:
    reader = _Slicer(packed)
    if (count := reader.unpacker.read_map_header()) > 1000:
        raise ValueError("too many fields")
    return {_small(reader.next()): reader.next() for _ in range(count)}


def _small(packed: bytes | memoryview) -> Any:
    """Only small values are built: a byte of MessagePack can take 60 as an object."""
    if len(packed) > _MAX_VALUE:
        raise ValueError("too large a value")
    return msgpack.unpackb(packed, strict_map_key=False)
