"""The names that the first release's pickles hold, where those have since moved."""

import sys
from types import ModuleType
from typing import Any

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


def restore_old_names() -> None:
    """pickle imports flatrank before it looks for a module within it, and so finds these."""
    for module, names in _MOVED.items():
        vars(sys.modules.setdefault(module, ModuleType(module))).update(names)
