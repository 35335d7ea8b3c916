"""Opening a saved model of any kind."""

import os
from typing import Any

from . import records, storage
from .conditional.model import ConditionalModel
from .forecast.forecaster import Forecaster
from .unconditional.model import UnconditionalModel

KINDS: dict[str, Any] = {
    "unconditional": UnconditionalModel,
    "conditional": ConditionalModel,
    "forecaster": Forecaster,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this or any earlier release. No code in the file is run."""

    def build(record: records.Record) -> Any:
        return KINDS[record["kind"]]._from_record(record, records.read_noise(record["noise"]))

    return storage.read(path, build)
