"""Whether a run that has ended is a success."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import Floats
from .._engine import Target
from .monitor import Status, ending
from .probing import MOST_PROBED, probe

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_NO_SETTINGS = "Call minimize with no settings"
_FOR_ADAM = f"{_NO_SETTINGS}, raise steps or learning_rate, or pass this result back in to go on"
_FOR_NETWORKS = "The network may be unable to match y: try a wider one, or fit"
_FOR_GENERATORS = "The generator may be unable to match y, or may need a start that is nearer"
_FOR_SIMULATORS = "If the draws jump with the parameters, or are float32, use fit_simulator"
CLEARLY = 5  # times a change in the loss that is to no purpose


def judge(
    result: OptimizeResult, target: Target, method: str | None, options: Mapping[str, Any]
) -> None:
    """Overrules the method's own verdict, where the draws show it to be wrong."""
    chance, has_checked = target.chance, "misfit" in result  # as the search with no settings has
    misfit = result.pop("misfit", None)
    if result.status in (Status.STOPPED, Status.INTERRUPTED, Status.NOT_FINITE, Status.STUCK):
        return
    message = target.flaw(result.x)
    if message is None and result.success:
        message = _stopped_short(result, target, method, options)
    if message is None and (result.success or chance.is_network):
        misfit = misfit if has_checked else target.misfit(result.x)
        if misfit is None and not result.success:  # a network's loss falls long after it fits
            result.update(ending(Status.FINISHED), message="the draws match the data")
        elif misfit is not None and result.success:
            last = _FOR_GENERATORS if chance.is_simulator else _FOR_NETWORKS
            cure = {None: last, "adam": _FOR_ADAM}.get(method, _NO_SETTINGS)
            message = (
                f"the fit is poor: {misfit}. {cure}" + f". {_FOR_SIMULATORS}" * chance.is_simulator
            )
    if message is not None:
        result.update(status=int(Status.POOR_FIT), success=False, message=message)
    elif not result.success and chance.is_simulator:
        result["message"] += f". {_FOR_SIMULATORS}"


def _stopped_short(
    result: OptimizeResult, target: Target, method: str | None, options: Mapping[str, Any]
) -> str | None:
    """Whether a finite step in one of a simulator's parameters clearly lowers the loss."""
    theta = result.x
    if method is None or not target.chance.is_simulator or len(theta) > MOST_PROBED:
        return None
    if "constraints" in options:
        return None
    low, high = _limits(options.get("bounds"))
    # Adam only hovers about a minimum, so there it is a parameter that never moved that tells.
    indices = np.flatnonzero(theta == target.start) if method == "adam" else range(len(theta))
    sizes = np.where(theta == 0, 1, np.abs(theta))
    with np.errstate(all="ignore"):
        found = probe(
            lambda move: target.value((theta + move).clip(low, high)), sizes, result.fun, indices
        )
    if result.fun - found.lowest <= max(
        CLEARLY * target.chance.share * abs(result.fun), target.chance.unit
    ):
        return None
    return (
        f"{method} stopped short: a step in theta[{np.abs(found.move).argmax()}] lowers the loss "
        f"from {result.fun:.4g} to {found.lowest:.4g}. {_NO_SETTINGS}. {_FOR_SIMULATORS}"
    )


def _limits(bounds: Any) -> tuple[Floats, Floats]:
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    low, high = np.array([(None, None)] if bounds is None else bounds, float).T
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
