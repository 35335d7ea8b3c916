"""fit_simulator: its error beside the peers', its intervals and test, and what it costs."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import flatrank as fr

from ..datasets.simulators import CASES, normal
from ..peers import simulators as simulator_peers
from ..report import print_header, print_row
from ..sizes import each, size
from ..timing import in_fresh_process, peak_megabytes, timed


def fit(case, y, x, seed):
    return fr.fit_simulator(case.simulate, y, case.bounds, x, rng=seed, series=case.series)


def over_data_sets(trial, name, sets):
    """Each of the trial's results, as an array with a row for each data set."""
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        found = list(pool.map(partial(trial, name), range(size(sets, 2))))
    return map(np.array, zip(*found, strict=True))


def rmse(case, estimates):
    return np.sqrt(((estimates - [*case.truth.values()]) ** 2).mean(axis=0))


def against_likelihood(n, name, seed):
    case = CASES[name]
    y, x = case.data(n, seed)
    result = fit(case, y, x, seed)
    inside = [a <= case.truth[key] <= b for key, (a, b) in result.confidence_interval().items()]
    best = simulator_peers.likelihood(case, y, x) if case.log_likelihood else [np.nan]
    return [*result.params.values()], best, inside, result.pvalue, result.n_simulated / n


def accuracy(n, sets=200):
    titles = "RMSE over the likelihood's", "worst parameter", "95% covers", "worst", "rejected"
    print_header(f"simulator, n = {n:,}", "parameters", *titles, "simulated / n")
    means = []
    for name, case in each(CASES):
        ours, best, inside, pvalues, cost = over_data_sets(
            partial(against_likelihood, n), name, sets
        )
        ratios = ["", ""]
        if case.log_likelihood:
            errors = rmse(case, ours) / rmse(case, best)
            means.append(stats.gmean(errors))
            ratios = [f"{means[-1]:.2f}", f"{errors.max():.2f}"]
        shares = inside.mean(), inside.mean(axis=0).min(), np.mean(pvalues < 0.05)
        shares = (f"{share:.1%}" for share in shares)
        print_row(name, len(case.truth), *ratios, *shares, f"{np.median(cost):,.0f}")
    print_row("geometric mean", "", f"{stats.gmean(means):.2f}", *[""] * 5)


def against_peer(peer, name, seed):
    case = CASES[name]
    y, x = case.data(1000, seed)
    result, seconds = timed(fit, case, y, x, seed)
    budget = [result.n_simulated // 1000] if peer is simulator_peers.abc else []
    return [*result.params.values()], seconds, *timed(peer, case, y, x, seed, *budget)


def peers(_options):
    titles = "optimagic's RMSE over flatrank's", "its time over flatrank's"
    print_header("simulator", *titles, "pyABC's RMSE", "its time")
    for name, case in each(CASES):
        cells = []
        for peer, sets in (simulator_peers.simulated_moments, 50), (simulator_peers.abc, 8):
            ours, seconds, theirs, their_seconds = over_data_sets(
                partial(against_peer, peer), name, sets
            )
            cells += [
                stats.gmean(rmse(case, theirs) / rmse(case, ours)),
                np.median(their_seconds / seconds),
            ]
        print_row(name, *(f"{cell:.3g}" for cell in cells))


def slow_normal(p, rows, rng):
    """It computes for 20 µs a row."""
    deadline = time.process_time() + 2e-5 * rows
    while time.process_time() < deadline:
        pass
    return normal(p, rows, rng)


def own_seconds(case, seed):
    spent = []

    def simulate(*given):
        draws, seconds = timed(case.simulate, *given)
        spent.append(seconds)
        return draws

    result, seconds = timed(
        fr.fit_simulator, simulate, case.data(1000, seed)[0], case.bounds, rng=seed
    )
    return seconds - sum(spent), result.n_simulated / 1000


def fit_many_rows(n):
    case = CASES["normal, in dollars"]
    return timed(fit, case, *case.data(n, 0), 0)[1], peak_megabytes()


def cost(_options):
    print_header("1,000 rows", "own share, ms", "simulated / n", "at most")
    for name, case in each(CASES):
        if len(case.truth) == 2:
            seconds, times = np.transpose([own_seconds(case, seed) for seed in range(size(40, 2))])
            print_row(
                name,
                *(f"{v:.0f}" for v in (1e3 * np.median(seconds), np.median(times), times.max())),
            )
    case = CASES["normal, in dollars"]
    n = size(10**6, 2000)
    seconds, peak = in_fresh_process(fit_many_rows, n)
    print_header("rows", "fit, s", "the process's peak memory, MB")
    print_row(f"{n:,}", f"{seconds:.1f}", f"{peak:.0f}")
    y = case.data(size(1000, 100), 0)[0]
    (one, serial), (two, parallel) = (
        timed(fr.fit_simulator, slow_normal, y, case.bounds, rng=0, workers=count)
        for count in (1, 2)
    )
    assert one.params == two.params
    print_header("a slow simulator's fit, s", "speed-up on two workers")
    print_row(f"{serial:.1f}", f"{serial / parallel:.2f}")


PARTS = {
    "accuracy": lambda _: accuracy(1000),
    "small": lambda _: accuracy(100),
    "peers": peers,
    "cost": cost,
}
