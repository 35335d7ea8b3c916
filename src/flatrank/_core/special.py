"""`scipy.special`, imported at its first use, since that takes longer than all of flatrank."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    import scipy.special

    return getattr(scipy.special, name)
