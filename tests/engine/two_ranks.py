"""Checks that test_mpi.py runs on two ranks. Each prints its name when it has passed."""

import numpy as np
import pytest
from mpi4py import MPI

import flatrank as fr
from support import as_custom, mean_gap

COMM = MPI.COMM_WORLD
RNG = np.random.default_rng(0)
Y = np.sort(RNG.gamma(2, size=(1000, 2)), axis=0) - 2
X = RNG.random(1000)
NOISE = RNG.random((1000, 3, 2))
MINE = slice(301) if COMM.rank == 0 else slice(301, None)
NET = fr.MLP([2, 5, 1])
THETA = NET.init(0)


def both(y, rng=3, net=NET, **options):
    """An objective on shards, whose seed counts on rank 0 alone, and one on all the rows."""
    shards = {
        name: value[MINE] if name in ("x", "noise", "weights") else value
        for name, value in options.items()
    }
    sharded = fr.Objective(net, y[MINE], rng=rng + COMM.rank, comm=COMM, **shards)
    return sharded, fr.Objective(net, y, rng=rng, **options)


def assert_match(found, expected):
    for one, truth in zip(found, expected, strict=True):
        assert np.linalg.norm(one - truth) <= 1e-10 * np.linalg.norm(truth)
        assert all(np.array_equal(one, other) for other in COMM.allgather(one))


def unequal_shards_match_one_process():
    wide = fr.MLP([2, 5, 2])
    for y, options in (
        (Y[:, 0], {}),
        (Y[:, 0], {"x": X, "loss": fr.BumpLoss() + fr.EnergyScore()}),
        (Y[:, 0], {"noise": NOISE}),
        (Y[:, 0], {"weights": np.floor(5 * X) * np.arange(1000), "x": X}),
        (Y[:, 0], {"weights": np.arange(1000) > 400, "loss": fr.RankLoss() + fr.EnergyScore()}),
        (Y[:, 0], {"net": as_custom(NET)}),
        (Y[:, 0] * (Y[:, 0] > 1.5), {}),
        (Y[:, 0], {"loss": fr.PooledRankLoss()}),
        (Y[:, 0], {"loss": fr.RankLoss()}),
        (Y, {"net": wide}),
        (Y, {"net": wide, "loss": fr.Sliced(fr.RankMoments(), 3)}),
        (Y, {"net": wide, "loss": fr.Sliced(fr.RankLoss(), 3)}),
    ):
        sharded, whole = both(y, **options)
        theta = wide.init(0) if y.ndim == 2 else THETA
        assert_match((*sharded(theta), sharded.value(theta)), (*whole(theta), whole.value(theta)))


def residuals_match_one_process():
    sharded, whole = both(Y[:, 0], weights=X)
    assert_match(*((o.residuals(THETA), o.jacobian(THETA)) for o in (sharded, whole)))


def resampling_and_training_match_one_process():
    sharded, whole = both(Y[:, 0])
    sharded.resample(np.split(Y[:, 1], [900])[COMM.rank])
    whole.resample(Y[:, 1])
    for method in ("adam", "L-BFGS-B"):
        assert_match(*([fr.minimize(o, THETA, method, 3).x] for o in (sharded, whole)))
    result = fr.minimize(sharded, THETA, steps=100, learning_rate=0.03, batch_size=200)
    assert_match([result.fun], [whole.value(result.x)])
    assert result.fun < 1.5 * fr.minimize(whole, THETA, steps=100, learning_rate=0.03).fun


def no_settings_fit_all_the_rows_and_one_rank_may_make_the_model():
    for options in ({}, {"x": X}):
        sharded = both(Y[:, 0], **options)[0]
        result = fr.minimize(sharded, THETA)
        assert result.success
        assert_match([result.x], [COMM.bcast(result.x)])
        if COMM.rank == 0:
            draws = fr.to_model(sharded, result).sample(1000, [0.5] if options else None, rng=0)
            assert np.median(draws) == pytest.approx(np.median(Y[:, 0]), abs=0.25)


def bad_input_on_one_rank_raises_on_both():
    last, objective = COMM.rank == 1, both(Y[:, 0])[0]
    before = objective(THETA)
    faulty = fr.CustomGenerator(lambda theta, z: z if last else (z, lambda d_out: [0]), 1)
    for call, message in (
        (lambda: fr.Objective(NET, [1, np.nan if last else 2], comm=COMM), "1 NaN value"),
        (lambda: fr.Objective(NET, [] if last else [1], comm=COMM), "y is empty"),
        (lambda: fr.Objective(NET, X, draws=3 + last, comm=COMM), "the same on every rank"),
        (lambda: fr.Objective(NET, X, rng="a" if last else 0, comm=COMM), "rng must be"),
        (lambda: fr.Objective(NET, X, fr.RankLoss(), 4 + 9999 * last, comm=COMM), "at most 4096"),
        (lambda: fr.Objective(NET, X, fr.PooledRankLoss(dual=True), comm=COMM), "dual"),
        (lambda: fr.Objective(NET, X, fr.CustomLoss(mean_gap), comm=COMM), "CustomLoss"),
        (lambda: fr.Objective(NET, X, weights=X - last, comm=COMM), "negative"),
        (lambda: fr.Objective(NET, X, weights=X if last else None, comm=COMM), "use of weights"),
        (lambda: fr.Objective(faulty, X, comm=COMM)([0]), "must return"),
        (lambda: objective(THETA[last:]), "theta must have shape"),
        (lambda: objective.value(THETA + last), "the same on every rank"),
        (lambda: objective(THETA * (np.nan if last else 1)), "the same on every rank"),
        (lambda: objective.hessp(THETA, THETA * (not last)), "the same on every rank"),
        (lambda: objective.resample(["a"] if last else [1]), "real numbers"),
        (lambda: fr.minimize(objective, THETA, steps=-1 if last else 1), "steps must be"),
        (lambda: fr.minimize(objective, THETA, steps=1 + last), "the same on every rank"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert_match(objective(THETA), before)


def a_callback_on_one_rank_stops_both():
    def stop(so_far):
        if so_far.nit == 2:
            raise StopIteration

    for method in ("adam", "BFGS"):
        result = fr.minimize(both(Y[:, 0])[0], THETA, method, callback=None if COMM.rank else stop)
        assert (result.nit, result.status) == (2, 99)


for check in (
    unequal_shards_match_one_process,
    residuals_match_one_process,
    resampling_and_training_match_one_process,
    no_settings_fit_all_the_rows_and_one_rank_may_make_the_model,
    bad_input_on_one_rank_raises_on_both,
    a_callback_on_one_rank_stops_both,
):
    check()
    COMM.Barrier()
    if COMM.rank == 0:
        print(check.__name__, flush=True)
