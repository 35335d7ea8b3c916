"""`load`."""

from __future__ import annotations

import os

from .._storage import load_part
from .forecast.forecaster import Forecaster
from .model import Model


def load(path: str | os.PathLike[str]) -> Model | Forecaster:
    """Read what `save` wrote, in this or any earlier release. No code in the file is run.

    Examples
    --------
    >>> fr.fit(rng.normal(size=500), rng=0).save("normal.flatrank")
    >>> fr.load("normal.flatrank").sample(7).shape
    (7,)
    """
    return load_part(path)
