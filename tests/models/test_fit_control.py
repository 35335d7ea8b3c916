"""Steering a fit: seeds, callbacks, stopping, warm starts and refusals."""

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from support import mixture, mixture_cdf

Y = mixture(1000)
PAIRS = np.random.default_rng(0).standard_normal((300, 2))
NET = fr.MLP([1, 10, 1])


@pytest.mark.parametrize("y", [Y, PAIRS], ids=["1-D", "2-D"])
def test_a_seed_gives_the_same_bits_on_any_threads_and_the_data_are_untouched(y):
    frozen = y.copy()
    frozen.flags.writeable = False
    one, *others = (fr.fit(frozen, rng=3, threads=t).sample(9, rng=4, threads=t) for t in (1, 2, 7))
    assert all(np.array_equal(one, other) for other in others)


def test_the_temperature_falls_and_the_stopping_rule_ends_the_run():
    seen = []
    model = fr.fit(Y, rng=0, net=NET, callback=seen.append)
    temperatures = [step.temperature for step in seen]
    assert temperatures == sorted(temperatures, reverse=True)
    assert temperatures[-1] < temperatures[0] / 20
    assert [step.fun for step in seen] == list(model.history)
    assert np.array_equal(seen[-1].x, model.theta)
    assert len(seen) < 1500


def test_steps_sets_the_length_of_the_run():
    assert len(fr.fit(Y, rng=0, steps=237).history) == 237


def test_k_doubles_only_once_the_ranks_look_flat():
    seen = []
    fr.fit(Y, rng=0, loss=fr.RankLoss(), draws=16, grow_k=True, callback=seen.append)
    assert list(dict.fromkeys(step.k for step in seen)) == [2, 4, 8, 16]
    hopeless = {"net": fr.MLP([1, 1], output_activation="sigmoid"), "steps": 100}
    with pytest.warns(fr.TrainingWarning, match="poor"):
        fr.fit(Y, rng=0, grow_k=True, callback=seen.append, **hopeless)
    assert seen[-1].k == 2


def raising(error):
    def callback(so_far):
        if so_far.nit == 7:
            raise error

    return callback


def test_a_callback_can_stop_the_fit():
    assert len(fr.fit(Y, rng=0, steps=50, callback=raising(StopIteration)).history) == 7


def test_ctrl_c_returns_the_model_so_far():
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        model = fr.fit(Y, rng=0, steps=50, callback=raising(KeyboardInterrupt))
    assert stats.kstest(model.sample(5000, rng=0), mixture_cdf).statistic < 0.05


def test_a_poor_fit_warns():
    with pytest.warns(fr.TrainingWarning, match="the fit is poor"):
        fr.fit(Y + 10 * (np.arange(len(Y)) % 2), rng=0, net=fr.MLP([1, 1]))


def test_progress_shows_a_bar(capsys):
    fr.fit(Y, rng=0, steps=50, progress=True)
    assert "step" in capsys.readouterr().err


@pytest.mark.parametrize(("y", "draws"), [(Y, None), (PAIRS, 1024)], ids=["1-D", "2-D"])
def test_a_warm_start_goes_on_from_the_earlier_weights(y, draws):
    earlier = fr.fit(y, rng=0, draws=draws)
    theta = earlier.theta
    assert np.array_equal(fr.fit(y, rng=0, warm_start=earlier, steps=0).theta, theta)
    moved = fr.fit(100 + 3 * y, rng=1, warm_start=earlier).sample(5000, rng=0)
    assert stats.ks_2samp(moved.ravel(), 100 + 3 * y.ravel()).statistic < 0.05
    assert np.array_equal(earlier.theta, theta)


def test_a_warm_start_adapts_to_another_shape():
    y = Y + 5 * (np.arange(len(Y)) % 3)
    model = fr.fit(y, rng=0, warm_start=fr.fit(PAIRS[:, 0], rng=0))
    assert stats.ks_2samp(model.sample(5000, rng=0), y).statistic < 0.04


def test_columns_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(PAIRS * [1, 100], columns=["a", "b"])
    model = fr.fit(table, rng=0, draws=1024)
    swapped, renamed = table[["b", "a"]], table.rename(columns={"b": "c"})
    assert np.array_equal(model.check(swapped, rng=0).counts, model.check(table, rng=0).counts)
    again = fr.fit(swapped, rng=0, warm_start=model, steps=0)
    assert again.columns == ("a", "b")
    assert np.array_equal(
        again.sample(5, rng=0), fr.fit(table, rng=0, warm_start=model, steps=0).sample(5, rng=0)
    )
    for call in (model.check, lambda y: fr.fit(y, warm_start=model)):
        with pytest.raises(ValueError, match=r"\['a', 'c'\], but the model has \['a', 'b'\]"):
            call(renamed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 1)}, r"y has \d+ values outside bounds=\(0, 1\) \(first at row 0\)"),
        ({"bounds": (1, 0)}, "lower < upper"),
        ({"bounds": (np.nan, 9)}, "lower < upper"),
        ({"bounds": 0}, r"bounds must be \(lower, upper\)"),
        ({"bounds": [(-9, 9)] * 2}, "2 entries for 1 columns"),
        ({"bounds": {"z": (0, 1)}}, r"names \['z'\]"),
        ({"whole_numbers": True}, "y has fractions"),
        ({"whole_numbers": "yes"}, "whole_numbers must be True or False"),
        ({"net": fr.MLP([1, 2])}, "net has 2 outputs"),
        ({"net": [1, 1]}, "net must be"),
        ({"loss": "rank"}, "loss must be"),
        ({"noise": np.zeros((1000, 10, 1))}, "noise must be a continuous scipy.stats"),
        ({"noise": stats.poisson(3)}, "noise must be a continuous"),
        ({"draws": 10}, "draws must be at least k"),
        ({"draws": 1, "loss": fr.EnergyScore()}, "from 2 to"),
        ({"steps": -1}, "steps must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"warm_start": "model.fr"}, "warm_start must be"),
        ({"callback": 1}, "callback must be"),
        ({"backend": "tpu"}, "backend must be one of"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit(Y, **options)


def test_a_warm_start_keeps_the_bounds():
    assert fr.fit(Y, rng=0, warm_start=fr.fit(Y, rng=0, bounds=(-9, 5))).quantile(1) <= 5


def test_a_table_model_is_no_warm_start():
    with pytest.raises(ValueError, match="cannot go on from a table model"):
        fr.fit(PAIRS, warm_start=fr.fit(PAIRS, rng=0, steps=0))


def test_a_tables_callback_gets_nothing_of_a_generators():
    seen = []
    fr.fit(PAIRS.cumsum(axis=1), rng=0, steps=3, callback=seen.append)
    assert seen
    assert not {"k", "temperature"} & seen[0].keys()
