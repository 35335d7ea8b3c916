"""The README's SciPy recipe and its rivals, on 20 data sets of 1,000 points from each law."""

import numpy as np
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

import flatrank as fr
from common import print_header, print_row, timed
from targets import STANDARD, ks_distance

NET, NOISE = fr.MLP([1, 10, 1]), stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
LAWS = {"gamma(2)": stats.gamma(2), "two normals": STANDARD["N(-1, 0.5) + N(-2, 0.4)"]}


def by_lbfgs(objective, theta):
    return optimize.minimize(objective, theta, jac=True, method="L-BFGS-B")


def by_least_squares(objective, theta):
    return optimize.least_squares(objective.residuals, theta, objective.jacobian, max_nfev=20)


RECIPES = {
    "`PooledRankLoss(16)`, L-BFGS-B": (fr.PooledRankLoss(16), by_lbfgs),
    "`PooledRankLoss(32)`, 20 steps of `least_squares`": (fr.PooledRankLoss(32), by_least_squares),
    "`RankLoss()`, L-BFGS-B": (fr.RankLoss(), by_lbfgs),
}


def trial(law, loss, run, seed):
    y = law.rvs(1000, random_state=np.random.default_rng(seed))
    result, seconds = timed(run, fr.Objective(NET, y, loss, rng=seed), NET.init(seed))
    return ks_distance(np.sort(NET(result.x, NOISE)[:, 0]), law.cdf), seconds


if __name__ == "__main__":
    print_header("law", "recipe", "median KS", "worst KS", "median ms")
    for law_name, law in LAWS.items():
        for name, recipe in RECIPES.items():
            with threadpool_limits(1, "blas"):
                ks, seconds = np.transpose([trial(law, *recipe, seed) for seed in range(20)])
            figures = f"{np.median(ks):.3f}", f"{ks.max():.3f}", f"{1e3 * np.median(seconds):.0f}"
            print_row(law_name, name, *figures)
