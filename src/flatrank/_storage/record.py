"""A whole model or forecaster, to and from a file or a pickle."""

from __future__ import annotations

import os
from typing import Any

from .._core import DECLARATIONS, Record
from .._engine import NewStyleNoise, noise_record
from .codec import from_record, to_record
from .file import VERSION, check_version, read_file, write_file
from .migrations import migrate
from .old_names import restore_old_names


def save_part(path: str | os.PathLike[str], part: Any) -> None:
    write_file(path, to_record(part, noise_record))


def load_part(path: str | os.PathLike[str]) -> Any:
    return read_file(path, _build)


def pickled_part(part: Any) -> tuple[Any, ...]:
    """For `__reduce__`. Unlike a file, a pickle holds the noise itself."""

    def write_noise(noise: Any) -> Any:
        return noise.for_pickle() if isinstance(noise, NewStyleNoise) else noise

    return unpickle, (VERSION, to_record(part, write_noise))


def unpickle(version: int, record: Record, noise: Any = None) -> Any:
    """Stored pickles name this function and nothing else of flatrank's, so it must not move.

    Before format 3 the noise came beside the record.
    """
    check_version("this pickle", version)
    return _build(version, {**record, "noise": noise})


def _build(version: int, record: Record) -> Any:
    roots = [part for part, (tag, _) in DECLARATIONS.items() if tag in ("model", "forecaster")]
    return from_record(migrate(record) if version < 3 else record, roots[0] | roots[1])


restore_old_names(lambda record, noise: unpickle(1, record, noise))
