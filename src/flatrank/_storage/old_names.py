"""The names that the first release's pickles hold, where those have since moved."""

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from .._core import Record
from .._engine import MLP, NewStyleNoise
from .._losses import Sliced


class _SlicedTerm(Sliced):
    """Only unpickled, and a `Sliced` from then on."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(loss=state["term"], slices=state["slices"])
        object.__setattr__(self, "__class__", Sliced)


_MOVED: dict[str, dict[str, Any]] = {
    "flatrank._network": {"MLP": MLP},
    "flatrank._noise": {"_NewStyle": NewStyleNoise},
    "flatrank._losses.sliced": {"SlicedTerm": _SlicedTerm},
}
_MODELS = {
    "flatrank._models.conditional.model": "ConditionalModel",
    "flatrank._models.forecast.forecaster": "Forecaster",
    "flatrank._models.unconditional.model": "UnconditionalModel",
}


def restore_old_names(build: Callable[[Record, Any], Any]) -> None:
    """pickle imports flatrank before it looks for a module within it, and so finds these.

    A model's pickle calls `_from_record(record, noise)` of its class, for which `build` stands.
    """
    models = {
        module: {name: SimpleNamespace(_from_record=build)} for module, name in _MODELS.items()
    }
    for module, names in (_MOVED | models).items():
        vars(sys.modules.setdefault(module, ModuleType(module))).update(names)
