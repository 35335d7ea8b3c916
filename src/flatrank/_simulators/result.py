"""What `fit_simulator` gives."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core import Floats, finite_number
from .box import Box

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Intervals(NamedTuple):
    """What the confidence intervals are made of, in the unit cube."""

    box: Box
    lowest: Floats  # of the estimate and any that fit as well
    highest: Floats
    errors: Floats  # (2, p): below and above; infinite where a parameter is not identified
    freedom: float
    whole: list[int]  # the coordinates of whole numbers


class Picture(NamedTuple):
    labels: list[str]
    observed: Floats  # (d, n)
    runs: Floats  # (runs, d, rows) at the estimate; with x or a series, of the same rows
    kind: str  # "rows", "given x" or "series"


@dataclass(frozen=True, eq=False, repr=False)
class SimulatorResult:
    """The estimate from `fit_simulator`, its errors, and a test of the simulator. It pickles.

    Attributes
    ----------
    params, stderr : dict
        By name. The error is infinite if a parameter is not identified, and 0 if it is fixed.
    cov : array (parameters, parameters)
        In the order of `bounds`.
    statistic, df, pvalue : float
        A chi-square test of whether the simulator, at these parameters, can have made the data.
        NaN if the parameters leave nothing to test, as for the chance of a yes or no.
    success : bool
        False if the fit did not converge, was interrupted, or is held back by a bound.
    message : str
        Also names what is not identified or on a bound, and says if the test rejects.
    n_simulated : int
        The rows that the simulator made in all.

    Examples
    --------
    >>> def simulate(params, size, rng):
    ...     return rng.poisson(params["rate"], size)
    >>> result = fr.fit_simulator(simulate, rng.poisson(3, 500), {"rate": (0, 20)}, rng=0)
    >>> low, high = result.confidence_interval(0.99)["rate"]
    >>> low < 3 < high
    True
    """

    params: dict[Any, float]
    stderr: dict[Any, float]
    cov: Floats
    statistic: float
    df: float
    pvalue: float
    success: bool
    message: str
    n_simulated: int
    _intervals: Intervals = field()
    _picture: Picture = field()

    def confidence_interval(self, level: float = 0.95) -> dict[Any, tuple[float, float]]:
        """Each parameter's (low, high), within its bounds, and around any other fit as good."""
        from scipy import stats

        if not 0 < finite_number("level", level) < 1:
            raise ValueError(f"level must be between 0 and 1, not {level}")
        box, lowest, highest, errors, freedom, whole = self._intervals
        below, above = stats.t.ppf(0.5 + level / 2, min(freedom, 1e9)) * np.fmin(errors, 1e9)
        ends = np.array([box.values(end.clip(0, 1)) for end in (lowest - below, highest + above)])
        ends[:, box.free[whole]] = ends[:, box.free[whole]].round()
        return box.named(map(tuple, ends.T.tolist()))

    def plot(self) -> Figure:
        """The data against the simulator's draws at the estimate. Needs the plot extra."""
        from .plots import plot_fit

        if not len(self._picture.runs):
            raise ValueError("this fit ended before it had draws to show")
        return plot_fit(self._picture, self.pvalue)

    def __repr__(self) -> str:
        free, rows = (
            self._intervals.box.free,
            [("parameter", "estimate", "std. error", "95% interval")],
        )
        for place, (name, ends) in enumerate(self.confidence_interval().items()):
            value, error = self.params[name], self.stderr[name]
            low, high, shown, size = (_rounded(own, error) for own in (*ends, value, error))
            cells = (size, f"{low} to {high}") if place in free else ("fixed", "")
            rows.append((str(name), shown, *cells))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()
            for name, *others in rows
        ]
        test = f"chi-square {self.statistic:.1f} on {self.df:.1f} degrees of freedom"
        test = "none is possible" if math.isnan(self.pvalue) else f"{test}, p = {self.pvalue:.2g}"
        lines += ["", f"test of fit: {test}"]
        return "\n".join([*lines, f"{self.message} ({self.n_simulated:,} rows simulated)"])


def _rounded(value: float, error: float) -> str:
    """To the error's second digit."""
    if not (0 < error < math.inf and 1e-7 < error < 1e12):
        return f"{value:.4g}"
    decimals = 1 - math.floor(math.log10(error))
    return f"{round(value, decimals):.{max(decimals, 0)}f}"
