"""Bad arguments other than arrays are named, with what is allowed."""

import sys
from functools import partial

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from entries import (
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
)
from support import assert_same_bits

ERRORS = [
    (lambda: fr.MLP([3]), "widths must have from 2"),
    (lambda: fr.MLP(3), "widths must be a sequence"),
    (lambda: fr.MLP([1, 0, 1]), "widths must be a whole number from 1"),
    (lambda: fr.MLP([1, 2.5, 1]), "widths must be a whole number"),
    (lambda: fr.MLP([1, 10**9, 1]), "widths must be a whole number from 1 to 65536"),
    (lambda: fr.MLP([60_000, 60_000]), "the limit is"),
    (lambda: fr.MLP([1, 2, 1], "gelu"), "activation must be one of identity, tanh"),
    (lambda: fr.MLP([1, 2, 1], np.tanh), "activation must be one of"),
    (lambda: fr.MLP([1, 2, 1], ["tanh"] * 2), "2 names for 1 hidden"),
    (lambda: fr.MLP([1, 1], output_activation=None), "output_activation must be one of"),
    (lambda: fr.MLP([1, 1], dtype="float16"), "dtype must be one of float32, float64"),
    (lambda: fr.MLP([1, 1], dtype="single precision"), "dtype must be one of"),
    (lambda: NET.init(rng="seed"), "rng must be"),
    (lambda: NET(THETA[1:], PAIRS), r"theta must have shape \(13,\)"),
    (lambda: NET(THETA, Y), r"inputs must have shape \(rows, 2\)"),
    (lambda: NET(THETA, PAIRS * 1e300), "inputs has values too large for float32"),
    (lambda: NET(THETA, PAIRS, backend="tpu"), "backend must be one of cpu, cuda"),
    (lambda: NET(THETA, PAIRS, threads=0), "threads must be a whole number"),
    (lambda: NET.vjp(THETA, PAIRS)[1](Y[1:]), r"d_out must have shape \(7, 1\)"),
    *[(lambda t=t: fr.RankLoss(t), "temperature must be .* above 0") for t in (0, -1, np.nan, "1")],
    (lambda: fr.RankLoss(jitter="no"), "jitter must be True or False"),
    (lambda: fr.BumpLoss(sharpness=np.inf), "sharpness must be"),
    (lambda: fr.BumpLoss(width=0), "width must be"),
    (lambda: -1 * fr.BumpLoss(), "weight must be 0 or more"),
    (lambda: fr.RankLoss()(PAIRS, Y[1:]), r"samples must have shape \(6, K\)"),
    (lambda: fr.RankLoss()(np.ones((7, 3, 2)), PAIRS), "y has 2 columns"),
    (lambda: fr.PooledRankLoss(0), "k must be a whole number from 1 to 1024"),
    (lambda: fr.PooledRankLoss(temperature=0), "temperature must be a finite number"),
    (lambda: fr.PooledRankLoss()(PAIRS, Y), r"samples must have shape \(m,\)"),
    (lambda: fr.PooledRankLoss() + fr.EnergyScore(), "cannot be added"),
    (lambda: fr.EnergyScore()(Y[:, None], Y), "from 2 to 4096 draws"),
    (lambda: fr.Sliced(fr.RankLoss(), 0), "slices must be"),
    (lambda: fr.Sliced(fr.Sliced(fr.RankLoss())), "sliced already"),
    (lambda: fr.soft_rank(Y, Y, None), "temperature must be a finite"),
    (lambda: objective(loss=fr.PooledRankLoss(), draws=63), "at least k = 64"),
    (lambda: objective(loss=fr.PooledRankLoss(), x=Y), "cannot go with a pooled loss"),
    (lambda: fr.Objective([1, 2, 1], Y), "net must be"),
    (lambda: objective(loss=fr.RankLoss), "loss must be a flatrank loss"),
    *[(lambda k=k: objective(draws=k), "draws must be a whole number") for k in (0, 2.5, True)],
    (lambda: objective(loss=fr.RankLoss(), draws=10**6), "at most 4096 draws"),
    (lambda: objective(PAIRS), "y has 2 columns, but net has 1 outputs"),
    (lambda: objective(x=Y[1:]), "x has 6 rows, but y has 7"),
    (lambda: objective(x=PAIRS), "at least 3 inputs"),
    (lambda: objective(noise=np.ones((7, 3, 2)), draws=4), r"\(7, 4, 2\), not \(7, 3, 2\)"),
    (lambda: objective(noise=stats.t), "noise must be a distribution .* parameters set"),
    (lambda: objective(noise=stats.norm(0, -1)), "noise must be .* finite"),
    (lambda: objective()(THETA[1:]), r"theta must have shape \(13,\)"),
    (lambda: objective().value(THETA + 0j), "theta must hold real numbers"),
    (lambda: objective().resample(x=Y), "made without x"),
    (lambda: objective(noise=np.ones((7, 3, 2))).resample(Y[1:]), "the noise array has 7"),
    (lambda: setattr(objective(), "scale", 0), "scale must be"),
    (lambda: fr.minimize("loss", THETA), "objective must be"),
    (lambda: fr.minimize(objective(), THETA, "sgd"), "method must be one of adam, L-BFGS-B"),
    (lambda: fr.minimize(objective(), THETA, steps=2.5), "steps must be"),
    (lambda: fr.minimize(objective(), THETA, learning_rate=0), "learning_rate must be"),
    (lambda: fr.minimize(objective(), THETA, batch_size=0), "batch_size must be"),
    (lambda: fr.minimize(objective(), THETA, "BFGS", batch_size=2), "needs method='adam'"),
    (lambda: fr.minimize(objective(), THETA, "adam", options={"gtol": 1}), "options are for SciPy"),
    (lambda: fr.minimize(objective(), THETA, callback=3), "callback must be callable"),
    (lambda: fr.minimize(objective(), THETA, "BFGS", options=3), "options must be a dict"),
    (lambda: NET.unpack(THETA[1:]), r"theta must have shape \(13,\)"),
    (lambda: NET.vjp(THETA[1:], PAIRS), r"theta must have shape \(13,\)"),
    (lambda: custom()(THETA[1:]), r"theta must have shape \(13,\)"),
    (lambda: objective().hessp(THETA, THETA[1:]), r"p must have shape \(13,\)"),
    (lambda: fr.minimize(objective(), THETA[1:]), r"theta must have shape \(13,\)"),
    (lambda: objective(x=Y).resample(Y[1:]), "x has 7 rows, but y has 6"),
    (lambda: fr.fit([-1e308, 1e308]), "y has a range too large for float64"),
    (lambda: fr.fit(Y, bounds=(0, 10**400)), "bounds are too large"),
    (lambda: fit_series([SERIES, SERIES], 3), "x must be a list with a table for each"),
    (lambda: forecaster().backtest(SERIES, 8, x=KNOWN[1:]), "x has 15 rows"),
    (lambda: forecaster().backtest(SERIES, 8, x=KNOWN, level=Y), "level must be one number"),
    (lambda: bridge("sklearn").crps_scorer(fitted_regressor(), PAIRS, Y[1:]), "X has 7 rows"),
    (lambda: model().save(None), "path must be text or a Path"),
    (lambda: fr.RankLoss(10**400), "temperature must be a finite number"),
    (lambda: fr.MLP(range(1, 10**9)), "widths must have from 2 .* to 1025 entries"),
    (lambda: fr.load(0), "path must be text or a Path"),
]


@pytest.mark.parametrize(("call", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_a_bad_argument_is_named_with_what_is_allowed(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


# id: (a call, the options that it takes)
EVERY = ("backend", "threads", "rng")
CALLS = {
    "init": (NET.init, ["rng"]),
    "net": (partial(NET, THETA, PAIRS), EVERY[:2]),
    "vjp": (partial(NET.vjp, THETA, PAIRS), EVERY[:2]),
    "loss": (partial(fr.EnergyScore(), PAIRS, Y), EVERY),
    "value_and_grad": (partial(fr.RankLoss().value_and_grad, PAIRS, Y), EVERY),
    "histogram": (partial(fr.PooledRankLoss().histogram, Y, Y), EVERY),
    "PooledRankLoss": (fr.PooledRankLoss, ["temperature"]),
    "soft_rank": (partial(fr.soft_rank, Y, Y, temperature=1), [*EVERY[:2], "temperature"]),
    "Objective": (partial(fr.Objective, NET, Y), [*EVERY, "draws"]),
    "CustomObjective": (custom, EVERY[:2]),
    "check_gradient": (partial(fr.check_gradient, squares, Y), ["rng"]),
    "fit": (partial(fr.fit, Y), [*EVERY, "draws", "steps"]),
    "fit with x": (partial(fr.fit, Y, PAIRS), [*EVERY, "draws", "steps"]),
    "sample": (lambda **o: model().sample(**{"size": 1} | o), [*EVERY, "size"]),
    "sample with x": (
        lambda **o: conditional().sample(**{"size": 1, "x": PAIRS} | o),
        [*EVERY, "size"],
    ),
    "rvs": (lambda **o: model().rvs(**o), ["size"]),
    "check": (lambda **o: model().check(Y, **o), ["rng", "draws"]),
    "plot": (lambda **o: model().plot(Y, **o), ["rng"]),
    "fit_forecaster": (partial(fr.fit_forecaster, SERIES), [*EVERY, "steps"]),
    "paths": (
        lambda **o: forecaster().sample(**{"size": 1} | o, history=SERIES, x=Y),
        [*EVERY, "size"],
    ),
    "backtest": (lambda **o: forecaster().backtest(SERIES, 8, x=KNOWN, **o), [*EVERY, "size"]),
    "RankRegressor": (lambda **o: regressor(**o).fit(PAIRS, Y), [*EVERY[:2], "draws", "steps"]),
    "torch": (lambda **o: bridge("torch").wrap(NET, **o), ["threads"]),
    "jax": (lambda **o: bridge("jax").wrap(NET, **o), ["threads"]),
}
BAD_OPTIONS = {
    "backend": (["tpu", 0], "one of cpu, cuda"),
    "threads": ([0, 2.5, 1025], "a whole number from 1 to 1024"),
    "rng": (["seed", -1, 2.5], "None, a whole number from 0 or a NumPy Generator"),
    "temperature": ([0, -1, np.nan], "a finite number above 0"),
    "draws": ([0, 2.5, 10**30], "a whole number from 1 to"),
    "steps": ([-1, 2.5, 10**30], "a whole number from 0 to"),
    "size": ([-1, 2.5, 10**30], "a whole number"),
}


@pytest.mark.parametrize(
    ("entry", "option"), [(entry, option) for entry in CALLS for option in CALLS[entry][1]]
)
def test_a_bad_option_is_refused_alike_everywhere(entry, option):
    if entry == "plot":
        pytest.importorskip("matplotlib")
    values, allowed = BAD_OPTIONS[option]
    for value in values:
        with pytest.raises((ValueError, TypeError), match=f"^{option} must be {allowed}"):
            CALLS[entry][0](**{option: value})


@pytest.mark.parametrize("entry", [entry for entry in CALLS if "backend" in CALLS[entry][1]])
def test_no_entry_falls_back_when_its_backend_is_missing(entry, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(fr.BackendUnavailableError, match="CuPy"):
        CALLS[entry][0](backend="cuda")


@pytest.mark.parametrize(
    "options", [{"steps": -1}, {"threads": 0}, {"callback": 3}, {"progress": "yes"}], ids=str
)
def test_a_forecasters_options_are_refused_before_any_fitting(options, monkeypatch):
    monkeypatch.delattr("flatrank._fitting.forecast.fit_forecaster.fit_direct")
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(options))} must be"):
        fit_series(**options)


def test_a_refused_fit_leaves_a_regressor_as_it_was():
    estimator = regressor().fit(PAIRS, Y)
    before = estimator.predict(PAIRS)
    with pytest.raises(ValueError, match="outside bounds"):
        estimator.set_params(bounds=(5, 6)).fit(PAIRS[:, :1], Y)
    assert np.array_equal(estimator.predict(PAIRS), before)


@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float64", "float32")], ids="-".join)
def test_results_have_the_dtype_that_is_documented(dtypes):
    own, other = dtypes
    net, pairs, y = fr.MLP([2, 3, 1], dtype=own), PAIRS.astype(other), Y.astype(other)
    out, pullback = net.vjp(THETA.astype(other), pairs)
    follow = [out, *pullback(y), fr.RankLoss().value_and_grad(PAIRS.astype(own), y)[1]]
    assert {array.dtype.name for array in follow} == {own}
    always_double = [
        fr.Objective(net, y, rng=0)(THETA.astype(other))[1],
        fr.CustomObjective(net, pairs, squares)(THETA.astype(other))[1],
        fr.RankLoss().histogram(pairs, y),
        fr.soft_rank(y, Y.astype(own), 1),
        fr.fit(y, net=net, **UNTRAINED).sample(1),
        conditional().mean(pairs),
        forecaster().sample(1, SERIES.astype(other), x=y),
    ]
    assert {array.dtype.name for array in always_double} == {"float64"}


def test_y_may_be_a_column():
    assert_same_bits(objective(Y[:, None])(THETA), objective(Y)(THETA))
    assert fr.RankLoss()(PAIRS, Y[:, None], 0) == fr.RankLoss()(PAIRS, Y, 0)
    assert fr.RankLoss().value_and_grad(PAIRS[..., None], Y[:, None], 0)[1].shape == (7, 2, 1)
