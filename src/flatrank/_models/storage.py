"""The model file: a JSON header, raw arrays and a checksum. docs/format.md describes it."""

from __future__ import annotations

import json
import math
import os
import shutil
import struct
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

MAGIC = b"\x89flatrank\r\n\x1a"
VERSION = 1
PREFIX = struct.Struct("<12sIQQ")  # magic, version, the header's bytes, the arrays' bytes
CHECKSUM = struct.Struct("<I")

T = TypeVar("T")


def write(path: str | os.PathLike[str], record: dict[str, Any]) -> None:
    """Writes beside the target and renames, so the target is the old file or the new."""
    arrays = bytearray()

    def stow(array: object) -> dict[str, Any]:
        assert isinstance(array, np.ndarray)
        entry = {"array": list(array.shape), "offset": len(arrays)}
        arrays.extend(array.astype("<f8").tobytes())
        return entry

    header = json.dumps(record, default=stow, ensure_ascii=False).encode("utf-8", "surrogatepass")
    content = PREFIX.pack(MAGIC, VERSION, len(header), len(arrays)) + header + arrays
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: its folder does not exist")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content + CHECKSUM.pack(zlib.crc32(content)))
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], T]) -> T:
    """build(record), or a ValueError that says what is wrong with the file."""
    with open(os.fspath(path), "rb") as file:
        prefix = file.read(PREFIX.size)
        if not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"{path} is not a flatrank model")
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{path} is truncated: it has only {len(prefix)} bytes")
        _, version, header_bytes, array_bytes = PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, from a newer flatrank; "
                f"this one reads up to {VERSION}, so upgrade it"
            )
        size = os.fstat(file.fileno()).st_size
        expected = PREFIX.size + header_bytes + array_bytes + CHECKSUM.size
        if size != expected:
            fault = "truncated" if size < expected else "corrupt"
            raise ValueError(f"{path} is {fault}: it has {size} bytes where it declares {expected}")
        header, arrays, checksum = map(file.read, (header_bytes, array_bytes, CHECKSUM.size))
    if CHECKSUM.pack(zlib.crc32(prefix + header + arrays)) != checksum:
        raise ValueError(f"{path} is corrupt: its checksum does not match")

    def unstow(entry: dict[str, Any]) -> Any:
        if entry.keys() != {"array", "offset"}:
            return entry
        shape, offset = [int(length) for length in entry["array"]], entry["offset"]
        if min([offset, *shape]) < 0 or offset + 8 * math.prod(shape) > len(arrays):
            raise ValueError(f"it cannot hold an array of shape {shape}")
        flat = np.frombuffer(arrays, "<f8", math.prod(shape), offset)
        return np.require(flat, np.float64, "A").reshape(shape)

    try:
        return build(json.loads(header.decode("utf-8", "surrogatepass"), object_hook=unstow))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else e
        raise ValueError(f"{path} is corrupt: {cause}") from None
