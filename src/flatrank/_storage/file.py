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

from .._core import MAX_ARRAY_BYTES, MAX_HEADER_BYTES, Record

VERSION = 3
DTYPES = {"float64": "<f8", "float32": "<f4"}
MAGIC = b"\x89flatrank\r\n\x1a"
PREFIX = struct.Struct("<12sIQQ")  # magic, version, the header's bytes, the arrays' bytes
CHECKSUM = struct.Struct("<I")

T = TypeVar("T")


def write_file(path: str | os.PathLike[str], record: Record) -> None:
    """Writes beside the target and renames, so the target is the old file or the new."""
    target = _as_path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: its folder does not exist")
    if target.exists() and not target.is_file():  # the rename would replace it
        raise ValueError(f"cannot save to {path}: it is a folder, a pipe or a device")
    arrays = bytearray()

    def stow(array: object) -> dict[str, Any]:
        assert isinstance(array, np.ndarray)
        _check_sizes("this model", 0, len(arrays) + array.nbytes)
        dtype = "float32" if array.dtype == np.float32 else "float64"
        entry = {"array": list(array.shape), "offset": len(arrays), "dtype": dtype}
        arrays.extend(array.astype(DTYPES[dtype]).tobytes())
        arrays.extend(bytes(-len(arrays) % 8))
        return entry

    header = json.dumps(record, default=stow, ensure_ascii=False).encode("utf-8", "surrogatepass")
    _check_sizes("this model", len(header), len(arrays))
    front = PREFIX.pack(MAGIC, VERSION, len(header), len(arrays)) + header
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines([front, arrays, _checksum(front, arrays)])
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read_file(path: str | os.PathLike[str], build: Callable[[int, Record], T]) -> T:
    """build(version, record), or a ValueError that says what is wrong with the file."""
    with open(_as_path(path), "rb") as file:
        prefix = file.read(PREFIX.size)
        if not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"{path} is not a flatrank model")
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{path} is truncated: it has only {len(prefix)} bytes")
        _, version, header_bytes, array_bytes = PREFIX.unpack(prefix)
        check_version(str(path), version)
        size = os.fstat(file.fileno()).st_size
        expected = PREFIX.size + header_bytes + array_bytes + CHECKSUM.size
        if size != expected:
            fault = "truncated" if size < expected else "corrupt"
            raise ValueError(f"{path} is {fault}: it has {size} bytes where it declares {expected}")
        _check_sizes(str(path), header_bytes, array_bytes)
        header, arrays, checksum = map(file.read, (header_bytes, array_bytes, CHECKSUM.size))
    if _checksum(prefix + header, arrays) != checksum:
        raise ValueError(f"{path} is corrupt: its checksum does not match")

    def unstow(entry: dict[str, Any]) -> Any:
        if entry.keys() - {"dtype"} != {"array", "offset"}:
            return entry
        shape, offset = [int(length) for length in entry["array"]], entry["offset"]
        dtype = np.dtype(DTYPES[entry.get("dtype", "float64")])
        end = offset + dtype.itemsize * math.prod(shape)
        if min([offset, *shape]) < 0 or offset % 8 or end > len(arrays):
            raise ValueError(f"it cannot hold an array of shape {shape}")
        flat = np.frombuffer(arrays, dtype, math.prod(shape), offset)
        return np.require(flat, dtype.newbyteorder("="), "A").reshape(shape)

    try:
        with np.errstate(all="ignore"):  # the checks meet any number
            return build(
                version, json.loads(header.decode("utf-8", "surrogatepass"), object_hook=unstow)
            )
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else e
        raise ValueError(f"{path} is corrupt: {cause}") from None


def check_version(what: str, version: int) -> None:
    if version > VERSION:
        raise ValueError(
            f"{what} has format version {version}, from a newer flatrank; "
            f"this one reads up to {VERSION}, so upgrade it"
        )
    if version == 0:
        raise ValueError(f"{what} is corrupt: there is no format version 0")


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be text or a Path, not {type(path).__name__}")
    return Path(os.fsdecode(path))


def _check_sizes(what: str, header_bytes: int, array_bytes: int) -> None:
    for part, size, most in (
        ("header", header_bytes, MAX_HEADER_BYTES),
        ("arrays", array_bytes, MAX_ARRAY_BYTES),
    ):
        if size > most:
            raise ValueError(f"{what} has {size} bytes of {part}, and a file's limit is {most}")


def _checksum(front: bytes, arrays: bytes | bytearray) -> bytes:
    return CHECKSUM.pack(zlib.crc32(arrays, zlib.crc32(front)))
