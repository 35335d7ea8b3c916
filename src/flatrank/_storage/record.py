"""A whole model's record, to and from a file or a pickle.

Its "kind" says what builds it. Its "noise" is a distribution, which a file holds by name.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .._core import Record
from .._engine import NewStyleNoise, as_distribution, noise_record, read_noise
from .file import read_file, write_file
from .old_names import restore_old_names
from .versions import check_version, version_of

_BUILDERS: dict[str, Callable[[Record, Any], Any]] = {}
restore_old_names()


def register_kind(kind: str, build: Callable[[Record, Any], Any]) -> None:
    """build(record, noise) gives the model, and trusts nothing in the record."""
    _BUILDERS[kind] = build


def save_record(path: str | os.PathLike[str], record: Record, noise: Any) -> None:
    write_file(path, version_of(record), {**record, "noise": noise_record(noise)})


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this or any earlier release. No code in the file is run.

    Examples
    --------
    >>> fr.fit(rng.normal(size=500), rng=0).save("normal.flatrank")
    >>> fr.load("normal.flatrank").sample(7).shape
    (7,)
    """
    return read_file(path, lambda record: _build(record, read_noise(record["noise"])))


def pickled_record(record: Record, noise: Any) -> tuple[Any, ...]:
    """For `__reduce__`."""
    if isinstance(noise, NewStyleNoise):
        noise = noise.for_pickle()
    return unpickle, (version_of(record), record, noise)


def unpickle(version: int, record: Record, noise: Any) -> Any:
    """Stored pickles name this function and nothing else of flatrank's, so it must not move."""
    check_version("this pickle", version)
    return _build(record, as_distribution(noise, "float64"))


def _build(record: Record, noise: Any) -> Any:
    return _BUILDERS[record["kind"]](record, noise)
