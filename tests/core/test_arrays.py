"""Unusual arrays give the clean array's result, and bad ones an error, at every entry."""

from decimal import Decimal
from functools import cache

import numpy as np
import pytest

import flatrank as fr
from entries import (
    BITS,
    KNOWN,
    NET,
    PAIRS,
    SERIES,
    THETA,
    UNTRAINED,
    Y,
    bridge,
    conditional,
    custom,
    fit_series,
    fitted_regressor,
    forecaster,
    model,
    objective,
    regressor,
    squares,
    wrapped,
)
from support import assert_same_bits

RANK, SLICED = fr.RankLoss(), fr.Sliced(fr.PooledRankLoss(4))


def resampled(**data):
    target = objective(x=Y)
    target.resample(**data)
    return target(THETA)


def paths(fitted, history=SERIES, x=Y):
    return [fitted.sample(2, history, 0, x=x)]


def backtest(series=SERIES, x=KNOWN):
    return [forecaster().backtest(series, 8, 0, x=x, size=2).scores]


def through(name, obj, *arrays):
    return [np.asarray(wrapped(name, obj)(*arrays))]


# id: (the argument's name, a clean value, a call that gives a tuple of results)
ENTRIES = {
    "net-theta": ("theta", BITS, lambda a: [NET(a, PAIRS)]),
    "net-inputs": ("inputs", PAIRS, lambda a: [NET(THETA, a)]),
    "vjp-theta": ("theta", BITS, lambda a: NET.vjp(a, PAIRS)[1](Y)),
    "vjp-inputs": ("inputs", PAIRS, lambda a: NET.vjp(THETA, a)[1](Y)),
    "pullback": ("d_out", Y[:, None], lambda a: NET.vjp(THETA, PAIRS)[1](a)),
    "loss-samples": ("samples", PAIRS, lambda a: fr.RankLoss().value_and_grad(a, Y, 0)),
    "loss-y": ("y", Y, lambda a: [fr.RankLoss()(PAIRS, a, 0)]),
    "histogram": ("samples", PAIRS, lambda a: [fr.BumpLoss().histogram(a, Y)]),
    "objective-y": ("y", Y, lambda a: objective(a)(THETA)),
    "objective-x": ("x", Y[:, None], lambda a: objective(x=a)(THETA)),
    "objective-noise": ("noise", PAIRS, lambda a: objective(x=Y, noise=a)(THETA)),
    "resample-y": ("y", Y, lambda a: resampled(y=a)),
    "resample-x": ("x", Y, lambda a: resampled(x=a)),
    "soft_rank-values": ("values", Y, lambda a: fr.soft_rank.vjp(a, Y, 1)[1](Y)),
    "soft_rank-reference": ("reference", Y, lambda a: [fr.soft_rank(Y, a, 1)]),
    "pooled-samples": ("samples", Y, lambda a: fr.PooledRankLoss(4).value_and_grad(a, Y, 0)),
    "moments-samples": ("samples", Y, lambda a: fr.RankMoments().value_and_grad(a, Y)),
    "scaled_to": ("y", Y, lambda a: [NET.scaled_to(a)(THETA, PAIRS)]),
    "sliced-y": ("y", PAIRS, lambda a: [fr.Sliced(fr.PooledRankLoss())(PAIRS, a, 0)]),
    "fit": ("y", PAIRS, lambda a: [fr.fit(a, rng=0, steps=1).sample(5, rng=0)]),
    "check": ("y", Y, lambda a: [fr.fit(Y, rng=0, steps=1).check(a, rng=0).counts]),
    "hessp": ("p", BITS, lambda a: [objective().hessp(THETA, a)]),
    "minimize": ("theta", BITS, lambda a: [fr.minimize(objective(), a, steps=2).x]),
    "unpack": ("theta", BITS, lambda a: [NET.unpack(a)[0][0].astype(float)]),
    "objective-theta": ("theta", BITS, lambda a: objective()(a)),
    "value": ("theta", BITS, lambda a: [objective().value(a)]),
    "hessp-theta": ("theta", BITS, lambda a: [objective().hessp(a, THETA)]),
    "pool-noise": ("noise", PAIRS, lambda a: objective(loss=fr.PooledRankLoss(4), noise=a)(THETA)),
    "bump-y": ("y", Y, lambda a: fr.BumpLoss().value_and_grad(PAIRS, a)),
    "histogram-y": ("y", Y, lambda a: [fr.PooledRankLoss(dual=True).histogram(Y, a, 0)]),
    "energy-samples": ("samples", PAIRS, lambda a: fr.EnergyScore().value_and_grad(a, Y)),
    "sum-y": ("y", Y, lambda a: [(fr.EnergyScore() + 2 * RANK)(PAIRS, a, 0)]),
    "sliced-samples": ("samples", PAIRS, lambda a: SLICED.value_and_grad(a, PAIRS, 0)),
    "soft_rank-pullback": ("d_ranks", Y, lambda a: fr.soft_rank.vjp(Y, Y, 1)[1](a)),
    "custom-inputs": ("inputs", PAIRS, lambda a: custom(a)(THETA)),
    "custom-theta": ("theta", BITS, lambda a: custom()(a)),
    "check_gradient": ("point", Y[:5], lambda a: [fr.check_gradient(squares, a)]),
    "quantile": ("q", Y, lambda a: [model().quantile(a), model().ppf(a)]),
    "interval": ("level", Y, lambda a: model().interval(a)),
    "cdf": ("v", Y, lambda a: [model().cdf(a)]),
    "pdf": ("v", Y, lambda a: [model().pdf(a)]),
    "fit-y-given-x": ("y", Y, lambda a: [fr.fit(a, PAIRS, **UNTRAINED).sample(2, PAIRS, 0)]),
    "fit-x": ("x", PAIRS, lambda a: [fr.fit(Y, a, **UNTRAINED).sample(2, PAIRS, 0)]),
    "sample-x": ("x", PAIRS, lambda a: [conditional().sample(2, a, 0)]),
    "mean-x": ("x", PAIRS, lambda a: [conditional().mean(a)]),
    "interval-x": ("x", PAIRS, lambda a: conditional().interval(0.5, a)),
    "cdf-x": ("x", PAIRS, lambda a: [conditional().cdf(0, a)]),
    "check-x": ("x", PAIRS, lambda a: [conditional().check(Y, a, 0).counts]),
    "quantile-given-x": ("q", Y, lambda a: [conditional().quantile(a, PAIRS[:1])]),
    "cdf-given-x": ("v", Y, lambda a: [conditional().cdf(a, PAIRS[:1])]),
    "cdf-paired": ("v", Y, lambda a: [conditional().cdf(a, PAIRS, paired=True)]),
    "fit_forecaster": ("series", SERIES, lambda a: paths(fit_series(a))),
    "fit_forecaster-x": ("x", KNOWN, lambda a: paths(fit_series(x=a))),
    "history": ("history", SERIES, lambda a: paths(forecaster(), a)),
    "forecast-x": ("x", Y, lambda a: paths(forecaster(), x=a)),
    "forecast-q": ("q", Y, lambda a: [forecaster().forecast(SERIES, 0, x=Y, size=2).quantile(a)]),
    "backtest": ("series", SERIES, backtest),
    "backtest-x": ("x", KNOWN, lambda a: backtest(x=a)),
    "sklearn-X": ("X", PAIRS, lambda a: [regressor().fit(a, Y).sample(PAIRS, 2, 0)]),
    "sklearn-y": ("y", Y, lambda a: [regressor().fit(PAIRS, a).sample(PAIRS, 2, 0)]),
    "predict": ("X", PAIRS, lambda a: [fitted_regressor().predict(a)]),
    "scorer": ("y", Y, lambda a: [bridge("sklearn").crps_scorer(fitted_regressor(), PAIRS, a)]),
}
for name in ("torch", "jax"):
    ENTRIES |= {
        f"{name}-samples": ("samples", PAIRS, lambda a, n=name: through(n, RANK, a, Y)),
        f"{name}-y": ("y", Y, lambda a, n=name: through(n, RANK, PAIRS, a)),
        f"{name}-theta": ("theta", BITS, lambda a, n=name: through(n, NET, a, PAIRS)),
        f"{name}-inputs": ("inputs", PAIRS, lambda a, n=name: through(n, NET, THETA, a)),
    }


@cache
def clean_result(entry):
    _, clean, call = ENTRIES[entry]
    return call(clean.copy())


def as_pandas(array, dtype):
    pd = pytest.importorskip("pandas")
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array).astype(dtype)


def read_only(array, _):
    array.flags.writeable = False
    return array


def mapped(array, folder):
    np.save(folder / "array.npy", array)
    return np.load(folder / "array.npy", mmap_mode="r")


def unaligned(array, _):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    "list": lambda a, _: a.tolist(),
    "int8": lambda a, _: a.astype("int8"),
    "bool": lambda a, _: a.astype(bool),
    "float16": lambda a, _: a.astype("float16"),
    "longdouble": lambda a, _: a.astype(np.longdouble),
    "decimal": lambda a, _: np.vectorize(Decimal)(a),
    "big-endian": lambda a, _: a.astype(">f8"),
    "fortran": lambda a, _: np.asfortranarray(a),
    "reversed": lambda a, _: a[::-1].copy()[::-1],
    "strided": lambda a, _: np.repeat(a, 2, axis=-1)[..., ::2],
    "unmasked": lambda a, _: np.ma.masked_array(a),
    "pandas": lambda a, _: as_pandas(a, float),
    "nullable": lambda a, _: as_pandas(a, "Int64"),
    "nullable bool": lambda a, _: as_pandas(a, "boolean"),
    "read-only": read_only,
    "memory-mapped": mapped,
    "unaligned": unaligned,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("entry", ENTRIES)
def test_any_form_of_an_array_gives_the_same_result(entry, form, request):
    _, clean, call = ENTRIES[entry]
    folder = request.getfixturevalue("tmp_path") if form == "memory-mapped" else None
    given = FORMS[form](clean.copy(), folder)
    assert_same_bits(call(given), clean_result(entry))
    assert np.array_equal(np.asarray(given, float), clean)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_broadcast_array_gives_the_same_result(entry):
    _, clean, call = ENTRIES[entry]
    assert_same_bits(call(np.broadcast_to(0.5, clean.shape)), call(np.full(clean.shape, 0.5)))


def spoiled(array, value, dtype=float):
    array = array.astype(dtype)
    array.reshape(len(array), -1)[[2, 4], 0] = value
    return array


FAULTS = {
    "nan": (lambda a: spoiled(a, np.nan), r"2 NaN values \(first at row 2\)"),
    "inf": (lambda a: spoiled(a, -np.inf), r"2 infinite values \(first at row 2\)"),
    "masked": (lambda a: np.ma.masked_equal(spoiled(a, 9), 9), r"2 masked values \(first at row 2"),
    "none": (lambda a: spoiled(a, None, object), r"2 missing values \(first at row 2\)"),
    "pd.NA": (lambda a: as_pandas(spoiled(a, np.nan), "Float64"), r"2 (missing|NaN) values"),
    "complex": (lambda a: a + 0j, "complex"),
    "text": (lambda a: a.astype(str), "text"),
    "text among numbers": (lambda a: spoiled(a, "1.5", object), "text"),
    "dates": (lambda a: a.astype(int).astype("datetime64[D]"), "datetime"),
    "empty": (lambda a: a[:0], "empty"),
    "ragged": (lambda a: [[1], [1, 2]], "rectangular"),
    "scalar": (lambda a: 1.0, "shape"),
    "too many axes": (lambda a: a[..., None, None, None], "shape"),
}


MISSING, SHAPES = {"nan", "masked", "none", "pd.NA"}, {"scalar", "too many axes"}
WILD = {"nan", "inf", "pd.NA"}
# What is no fault at an entry: a wild theta, a gap in a series, any shape, an end of the line.
ALLOWED = {
    **dict.fromkeys(["unpack", "objective-theta", "value", "hessp-theta", "custom-theta"], WILD),
    **dict.fromkeys(["fit_forecaster", "history", "backtest"], MISSING),
    **dict.fromkeys(["check_gradient", "quantile", "interval", "quantile-given-x"], SHAPES),
    **dict.fromkeys(["cdf", "pdf", "cdf-given-x"], SHAPES | {"inf"}),
    "forecast-q": {"scalar"},
    **dict.fromkeys(["sample-x", "mean-x", "interval-x", "cdf-x", "check-x", "predict"], MISSING),
    **dict.fromkeys(["fit-x", "sklearn-X"], MISSING | {"text", "dates"}),
    **dict.fromkeys(["forecast-x", "backtest-x"], MISSING),
    "fit_forecaster-x": MISSING | {"text"},
    "fit": {"pd.NA"},
    "fit-y-given-x": {"text", "dates"},
}
READ_AS_TABLES = {entry for entry, (name, *_) in ENTRIES.items() if name.lower() == "x"}
READ_AS_TABLES -= {"objective-x", "resample-x"}
# An estimator must give scikit-learn's own errors where it has one.
SKLEARN_WORDS = {
    **dict.fromkeys(["nan", "none", "pd.NA"], "contains NaN"),
    "inf": "contains infinity",
    "complex": "Complex data",
    "text": "strings",
    "empty": "0 sample",
    "ragged": "inhomogeneous",
    "scalar": "scalar|at least 1 dimension",
    "too many axes": "array with dim",
}


@pytest.mark.parametrize(
    ("entry", "fault"), [(e, f) for e in ENTRIES for f in FAULTS if f not in ALLOWED.get(e, ())]
)
def test_a_bad_array_is_named_with_its_fault(entry, fault):
    (name, clean, call), (spoil, cause) = ENTRIES[entry], FAULTS[fault]
    if entry == "soft_rank-values" and fault in SHAPES:
        name = "d_ranks"  # values may have any shape, which d_ranks must then have
    if entry == "soft_rank-reference" and fault == "too many axes":
        spoil = lambda a: np.outer(a, a)  # noqa: E731
    if name in ("q", "level") and fault == "inf":
        cause = "from 0 to 1, not -inf"
    if entry in READ_AS_TABLES:
        name = "[xX]"
        cause = "2 NaN values" if fault in MISSING else "dates" if fault == "dates" else cause
    if entry == "fit-y-given-x" and fault == "none":
        cause = "2 NaN values"
    bad, message = spoil(clean), rf"^{name} .*{cause}"
    if entry in ("fit_forecaster", "history", "backtest") and fault == "ragged":
        message = "for 2 series|from 0 to 1"  # rows of different lengths are several series
    if entry in ("sklearn-X", "sklearn-y", "predict"):
        message += "|" + SKLEARN_WORDS.get(fault, message)
    with pytest.raises((ValueError, TypeError), match=message):
        call(bad)


@pytest.mark.parametrize("fault", sorted(MISSING))
@pytest.mark.parametrize("entry", ["fit_forecaster", "history", "backtest"])
def test_any_kind_of_missing_value_is_a_gap_in_a_series(entry, fault):
    series = np.append(Y, SERIES)
    call = (lambda a: backtest(a, series)) if entry == "backtest" else ENTRIES[entry][2]
    if entry == "fit_forecaster":
        call = lambda a: paths(fit_series(a, series))  # noqa: E731
    gapped, expected = FAULTS[fault][0](series), call(spoiled(series, np.nan))
    assert_same_bits(call(gapped), expected)
    if fault == "pd.NA":
        assert_same_bits(call(gapped.tolist()), expected)
