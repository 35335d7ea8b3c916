import itertools

import numpy as np
import pandas as pd
import pytest

import flatrank as fr
from toy_simulators import R

LAWS = {
    "smooth": lambda rng, n: rng.standard_cauchy(n),
    "ties": lambda rng, n: rng.poisson(0.7, n),
    "columns": lambda rng, n: rng.normal(size=(n, 3)).cumsum(axis=1).round(),
}


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize("sizes", [(12, 30), (1000, 1300)])
def test_a_true_null_is_rejected_at_the_nominal_rate(law, sizes):
    rng = R(0)
    pvalues = [fr.rank_test(*(law(rng, n) for n in sizes), rng=rng).pvalue for _ in range(300)]
    assert 0.06 < np.mean(np.less(pvalues, 0.1)) < 0.145


def test_the_pvalue_is_that_of_all_the_permutations():
    values = np.array([0, 1, 1, 2, 1, 3, 3, 5, 8.0])
    splits = map(list, itertools.combinations(range(9), 4))
    first, *others = (fr.rank_test(values[a], np.delete(values, a), rng=0) for a in splits)
    exact = np.mean([own.statistic >= first.statistic - 1e-9 for own in (first, *others)])
    assert first.pvalue == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("sizes", [(300, 300), (200, 5000), (2000, 2000)])
def test_it_sees_location_spread_shape_and_dependence(sizes):
    a, b = (R(n).normal(size=(size, 2)) for n, size in enumerate(sizes))
    joined = b @ [[1, 0.6], [0, 0.8]]
    for other in (b + 0.4, 1.5 * b, np.exp(b) - 1, joined):
        assert fr.rank_test(a, other, rng=0).pvalue < 0.002


def test_only_the_ranks_and_the_names_matter():
    a, b = (pd.DataFrame(R(n).normal(size=(80 + n, 2)), columns=["u", "v"]) for n in (0, 9))
    found = fr.rank_test(a, b, rng=0)
    assert fr.rank_test(np.exp(a), np.exp(b[["v", "u"]]), rng=0) == found
    assert fr.rank_test(b, a, rng=0) == found


@pytest.mark.parametrize("n", [1, 5, 2000])
def test_equal_constants_do_not_differ(n):
    assert fr.rank_test(np.ones(n), np.ones(n), rng=0).pvalue == 1


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, np.nan], [1, 2], "a has 1 NaN"),
        ([1, 2], [np.inf, 2], "b has 1 "),
        ([1, 2], [], "b "),
        ([1, 2], [[1, 2]], "b must have shape"),
        ({"u": [1], "v": [2]}, {"u": [1], "w": [2]}, "'v'"),
    ],
)
def test_bad_input_is_refused(a, b, message):
    with pytest.raises(ValueError, match=message):
        fr.rank_test(a, b)


@pytest.mark.parametrize(("ones", "rows"), [(0, 20_000), (1, 100_000)])
def test_one_rare_value_in_a_large_sample_is_weak_evidence(ones, rows):
    assert fr.rank_test(np.arange(1000) < 1, np.arange(rows) < ones, rng=0).pvalue > 0.01


def test_single_precision_keeps_the_ties():
    tenths = R(0).poisson(3, 2000) / 10
    assert fr.rank_test(tenths, tenths.astype("float32"), rng=0).pvalue == 1
