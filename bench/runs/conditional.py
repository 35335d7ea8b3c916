"""`fit(y, x)` against tuned trees on everyday tables: the CRPS from 19 quantiles, and the time."""

import numpy as np
from scipy import stats

import flatrank as fr

from ..datasets.regression import FRESH, SUITE, split_table
from ..peers.trees import PEERS, as_categories, peer_quantiles
from ..report import print_header, print_row
from ..scores import LEVELS, crps
from ..sizes import each, size
from ..timing import median_seconds, timed


def report_scores(tables, peers):
    print_header("table", "flatrank", *peers, "over the best", "coverage", "fit, s")
    ratios = []
    for name, load in each(tables):
        (x, y), (new, truth) = split_table(*load())
        model, seconds = timed(fr.fit, y, x, rng=0)
        own = model.quantile(LEVELS, new)
        scores = [crps(own, truth), *(crps(peer_quantiles(p, x, y, new), truth) for p in peers)]
        ratios.append(scores[0] / min(scores[1:], default=np.nan))
        inside = np.mean((own[:, 0] <= truth) & (truth <= own[:, -1]))
        figures = f"{ratios[-1]:.3f}", f"{inside:.1%}", f"{seconds:.1f}"
        print_row(name, *(f"{score:.4g}" for score in scores), *figures)
    print_row("geometric mean", "", *[""] * len(peers), f"{stats.gmean(ratios):.3f}", "", "")


def report_speed(_options):
    import lightgbm as lgb

    print_header(
        "table", "fit, s", "LightGBM's", "speed-up", "predict, ms", "LightGBM's", "speed-up"
    )
    for name in size(("diamonds", "insteval", "flights"), ("diamonds",)):  # of 10,000 rows
        (x, y), (new, _) = split_table(*SUITE[name]())
        (own_x, own_new), options = as_categories(x, new), {"n_estimators": 300, "verbose": -1}
        peers = [lgb.LGBMRegressor(objective="quantile", alpha=q, **options) for q in LEVELS]
        fr.fit(y[:100], x[:100], steps=0)  # imports
        model, ours = timed(fr.fit, y, x, rng=0)
        theirs = sum(timed(peer.fit, own_x, y)[1] for peer in peers)
        calls = {
            "ours": lambda model=model, new=new: model.quantile(LEVELS, new),
            "theirs": lambda peers=peers, new=own_new: [peer.predict(new) for peer in peers],
        }
        quick, slow = median_seconds(calls, rounds=3, seconds=0.1).values()
        fits = (f"{figure:.1f}" for figure in (ours, theirs, theirs / ours))
        print_row(name, *fits, f"{1e3 * quick:.0f}", f"{1e3 * slow:.0f}", f"{slow / quick:.0f}")


def add_options(parser):
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))


PARTS = {
    "suite": lambda options: report_scores(SUITE, options.peers),
    "fresh": lambda options: report_scores(FRESH, options.peers),
    "speed": report_speed,
}
