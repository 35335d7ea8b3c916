"""fit_simulator: its error beside the peers', its intervals and test, and what it costs."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import flatrank as fr
import simulator_peers
from common import print_header, print_row, timed
from simulator_cases import CASES, normal


def fit(case, y, x, seed):
    return fr.fit_simulator(case.simulate, y, case.bounds, x, rng=seed, series=case.series)


def over_data_sets(trial, name, sets):
    """Each of the trial's results, as an array with a row for each data set."""
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        found = list(pool.map(partial(trial, name), range(sets)))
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


def accuracy(n=1000, sets=200):
    titles = "RMSE over the likelihood's", "worst parameter", "95% covers", "worst", "rejected"
    print_header(f"simulator, n = {n:,}", "parameters", *titles, "simulated / n")
    means = []
    for name, case in CASES.items():
        ours, best, inside, pvalues, cost = over_data_sets(
            partial(against_likelihood, n), name, sets
        )
        ratios = ["", ""]
        if case.log_likelihood:
            each = rmse(case, ours) / rmse(case, best)
            means.append(stats.gmean(each))
            ratios = [f"{means[-1]:.2f}", f"{each.max():.2f}"]
        shares = inside.mean(), inside.mean(axis=0).min(), np.mean(pvalues < 0.05)
        shares = (f"{share:.1%}" for share in shares)
        print_row(name, len(case.truth), *ratios, *shares, f"{np.median(cost):,.0f}")
    print_row("geometric mean", "", f"{stats.gmean(means):.2f}", *[""] * 5)


def small():
    accuracy(100)


def against_peer(peer, name, seed):
    case = CASES[name]
    y, x = case.data(1000, seed)
    result, seconds = timed(fit, case, y, x, seed)
    budget = [result.n_simulated // 1000] if peer is simulator_peers.abc else []
    return [*result.params.values()], seconds, *timed(peer, case, y, x, seed, *budget)


def peers():
    titles = "optimagic's RMSE over flatrank's", "its time over flatrank's"
    print_header("simulator", *titles, "pyABC's RMSE", "its time")
    for name, case in list(CASES.items())[:12]:  # the last two take the peers too long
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


def slow_normal(p, size, rng):
    """It computes for 20 µs a row."""
    deadline = time.process_time() + 2e-5 * size
    while time.process_time() < deadline:
        pass
    return normal(p, size, rng)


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


def cost():
    print_header("1,000 rows", "own share, ms", "simulated / n", "at most")
    for name, case in CASES.items():
        if len(case.truth) == 2:
            seconds, times = np.transpose([own_seconds(case, seed) for seed in range(40)])
            print_row(
                name,
                *(f"{v:.0f}" for v in (1e3 * np.median(seconds), np.median(times), times.max())),
            )
    case = CASES["normal, in dollars"]
    seconds = timed(fit, case, *case.data(10**6, 0), 0)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"\na million rows: {seconds:.1f} s, and the process's peak is {peak:.0f} MB")
    y = case.data(1000, 0)[0]
    (one, serial), (two, parallel) = (
        timed(fr.fit_simulator, slow_normal, y, case.bounds, rng=0, workers=count)
        for count in (1, 2)
    )
    assert one.params == two.params
    print(
        f"a slow simulator: {serial:.1f} s, and {serial / parallel:.2f} times faster on two workers"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, small, peers, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        parts[name]()
        print()
