"""The plug-in's defaults on raw data: a right answer, or no claim of success."""

import numpy as np
import pytest
from scipy import optimize, signal, special, stats

import flatrank as fr
from support import lognormal, mixture

R = np.random.default_rng
NET = fr.MLP([1, 10, 1])
COLUMNS = {
    "two modes": mixture(5000),
    "incomes": R(0).lognormal(10.5, 0.8, 1500),
    "thousandths": 1e-3 * R(1).standard_t(3, 1500),
    "far from 0": 1e8 + R(2).gamma(2, size=1500),
    "an outlier": np.append(R(3).normal(size=1500), 1e12),
    "far modes": R(4).normal(1000 * R(5).integers(2, size=1500)),
    "a narrow peak": np.append(R(6).normal(size=1200), R(7).normal(1, 0.003, 300)),
}


def distance(net, theta, y):
    draws = net(theta, R(9).normal(size=(50_000, net.widths[0])))[:, 0]
    return stats.ks_2samp(y, draws, method="asymp").statistic


def line(theta, z):
    return theta[0] + theta[1] * z, lambda d: [d.sum(), (d * z).sum()]


def fit(function, y, start, method=None, inputs=1, **options):
    objective = fr.Objective(fr.CustomGenerator(function, len(start), inputs), y, rng=0, **options)
    return fr.minimize(objective, start, method)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("scaled", [False, True])
def test_a_network_fits_a_column_in_its_own_units(name, scaled):
    y = COLUMNS[name]
    net = NET.scaled_to(y) if scaled else NET
    objective = fr.Objective(net, y, rng=0)
    result = fr.minimize(objective, net.init(0))
    assert (result.success, result.fun) == (True, objective.value(result.x))
    assert distance(net, result.x, y) < 0.03


@pytest.mark.parametrize(
    "net",
    [
        fr.MLP([1, 12, 12, 1], "relu", dtype="float32"),
        fr.MLP([3, 16, 1], "silu"),
        fr.MLP([1, 8, 1], output_activation="softplus"),
    ],
    ids=repr,
)
def test_so_do_other_networks(net):
    result = fr.minimize(fr.Objective(net, COLUMNS["incomes"], rng=0), net.init(0))
    assert result.success
    assert distance(net, result.x, COLUMNS["incomes"]) < 0.03


@pytest.mark.parametrize("name", ["two modes", "incomes", "thousandths"])
def test_scipy_fits_a_scaled_network(name):
    y = COLUMNS[name]
    net = NET.scaled_to(y)
    result = optimize.minimize(
        fr.Objective(net, y, rng=0), net.init(0), jac=True, method="L-BFGS-B"
    )
    assert distance(net, result.x, y) < 0.025


@pytest.mark.parametrize(("code", "share"), [(-999, 0.1), (-999, 0.4), (0, 0.5)])
def test_a_repeated_value_is_drawn_as_often_and_the_rest_is_fitted(code, share):
    y = np.where(R(0).random(3000) < share, code, R(1).normal(5, 1, 3000))
    result = fr.minimize(fr.Objective(NET, y, rng=0), NET.init(0))
    draws = NET(result.x, R(2).normal(size=50_000))[:, 0]
    assert result.success
    assert np.mean(abs(draws - code) < 1) == pytest.approx(share, abs=0.03)
    assert stats.kstest(draws[draws > 1.5], stats.norm(5).cdf).statistic < 0.05


def test_a_constant_is_reproduced():
    result = fr.minimize(fr.Objective(NET, np.full(50, 1.7e9), rng=0), NET.init(0))
    assert result.success
    np.testing.assert_allclose(NET(result.x, [-2, 0, 2]), 1.7e9, rtol=1e-10)


def test_several_columns_keep_their_units_and_their_dependence():
    y = R(0).multivariate_normal([40, 5e4], [[100, 7e4], [7e4, 1e8]], 1500)
    net = fr.MLP([2, 8, 2])
    result = fr.minimize(fr.Objective(net, y, rng=0), net.init(0))
    draws = net(result.x, R(1).normal(size=(20_000, 2)))
    assert result.success
    np.testing.assert_allclose(np.cov(draws.T), np.cov(y.T), rtol=0.1)


@pytest.mark.parametrize(
    "options", [{"draws": 4}, {"draws": 2048}, {"noise": R(1).normal(size=(1500, 3))}]
)
def test_draws_and_noise_arrays_go_with_the_default_loss(options):
    y = R(0).normal(3, 2, 1500)
    result = fit(line, y, [0, 1], **options)
    np.testing.assert_allclose(result.x, [y.mean(), y.std()], atol=0.1)


def test_adam_takes_minibatches_of_the_default_loss():
    x = R(0).normal(size=600)
    objective = fr.Objective(fr.MLP([2, 1]), 1 + 2 * x + R(1).normal(size=600), x=x, rng=0)
    result = fr.minimize(objective, [0, 0.5, 0], steps=400, learning_rate=0.02, batch_size=64)
    np.testing.assert_allclose(result.x, [2, 1, 1], atol=0.2)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("start", [[3, 2], [0, 0.01], [-40, 1]], ids=str)
def test_parameters_converge_in_any_units_and_from_afar(unit, start):
    y = unit * R(0).normal(5.2, 0.9, 2000)
    result = fit(line, y, unit * np.array(start))
    assert result.success
    np.testing.assert_allclose(abs(result.x), [y.mean(), y.std()], atol=0.02 * unit)


@pytest.mark.parametrize("step", [0.1, 1, 2])
def test_rounded_data_give_their_own_mean_and_spread(step):
    y = np.round(R(0).normal(3.2, 1, 2000) / step) * step
    np.testing.assert_allclose(fit(line, y, [0, 1]).x, [y.mean(), y.std()], atol=0.03 + 0.06 * step)


@pytest.mark.parametrize("method", [None, "L-BFGS-B"])
def test_an_effect_of_x_is_found_even_if_it_is_periodic(method):
    def seasonal(theta, inputs):
        wave, z = np.sin(inputs[:, 0]), inputs[:, 1]
        return theta[0] * wave + theta[1] * z, lambda d: [d @ wave, d @ z]

    x = np.arange(600.0)
    result = fit(seasonal, 2 * np.sin(x) + R(0).normal(0, 0.5, 600), [0, 1], method, 2, x=x)
    assert result.success
    np.testing.assert_allclose(result.x, [2, 0.5], atol=0.08)


def test_a_plain_function_converges_in_any_units():
    units = np.array([1e-5, 1e5])
    result = fr.minimize(
        lambda v: (optimize.rosen(v / units), optimize.rosen_der(v / units) / units), -units
    )
    assert result.success
    np.testing.assert_allclose(result.x, units, rtol=1e-4)


def test_adams_settings_or_result_ask_for_adam_and_so_does_resampling():
    objective, theta = fr.Objective(NET, COLUMNS["two modes"], rng=0), NET.init(0)
    for settings in ({"steps": 3}, {"learning_rate": 0.1}, {"batch_size": 50}):
        assert "moments" in fr.minimize(objective, theta, **settings)
    assert fr.minimize(objective, fr.minimize(objective, theta, steps=3)).nit == 203
    assert "moments" in fr.minimize(objective, theta, callback=lambda _: objective.resample())
    assert "moments" not in fr.minimize(objective, theta, callback=lambda _: None)


@pytest.mark.parametrize("loss", [None, fr.PooledRankLoss(), fr.EnergyScore()], ids=repr)
def test_a_line_search_comes_back_from_where_the_draws_are_nan(loss):
    def by_variance(theta, z):
        with np.errstate(invalid="ignore"):
            sd = np.sqrt(theta[1])
        return theta[0] + sd * z, lambda d: [d.sum(), (d * z).sum() / (2 * sd)]

    objective = fr.Objective(
        fr.CustomGenerator(by_variance, 2), R(0).normal(1, 0.3, 2000), loss, rng=0
    )
    for minimize, options in ((optimize.minimize, {"jac": True}), (fr.minimize, {})):
        found = minimize(objective, [0.8, 0.3], method="L-BFGS-B", **options).x
        np.testing.assert_allclose(found, [1, 0.09], atol=0.03)
    assert objective.value([1, -1]) == np.inf


def test_the_usual_least_squares_errors_are_of_the_right_size():
    estimates, errors = [], []
    for seed in range(80):
        y = R(seed).lognormal(1, 0.5, 1000)
        objective = fr.Objective(fr.CustomGenerator(lognormal, 2), y, rng=seed)
        result = optimize.least_squares(objective.residuals, [0.9, 0.6], objective.jacobian)
        estimates.append(result.x)
        errors.append(np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac))))
    np.testing.assert_allclose(np.median(errors, 0), 0.5 / np.sqrt([1000, 2000]), rtol=0.1)
    np.testing.assert_allclose(np.median(errors, 0), np.std(estimates, 0), rtol=0.25)


def test_the_pool_grows_with_the_rows_where_there_are_several_noise_columns():
    def pool(inputs, rows, loss=None):
        generator = fr.CustomGenerator(lambda theta, z: (z.sum(axis=1), None), 1, inputs)
        return fr.Objective(generator, np.arange(rows), loss).draws

    assert pool(1, 10**6) <= 4 * pool(1, 1000)
    for loss in (None, fr.PooledRankLoss()):
        assert pool(10, 50_000, loss) >= 100_000 > 10 * pool(10, 1000, loss)


def branch(theta, z):
    """Its pullback is what autodiff would give: blind to the chance."""
    taken = special.ndtr(z[:, 0]) < theta[0]
    return z[:, 1] + theta[1] * taken, lambda d: [0.0, d[taken].sum()]


def in_float32(theta, z):
    return np.float32(theta[0]) + np.float32(theta[1]) * z.astype("float32"), None


BRANCHED = branch([0.3, 3], R(0).normal(size=(3000, 2)))[0]


def test_with_no_settings_a_blind_or_missing_pullback_is_no_obstacle():
    np.testing.assert_allclose(fit(branch, BRANCHED, [0.5, 2], inputs=2).x, [0.3, 3], rtol=0.07)
    np.testing.assert_allclose(fit(in_float32, R(0).normal(4, 2, 3000), [3, 1]).x, [4, 2], atol=0.1)


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "adam"])
def test_a_method_that_a_blind_pullback_holds_back_is_no_success(method):
    result = fit(branch, BRANCHED, [0.36, 3], method, 2)
    assert (result.success, "fit_simulator" in result.message) == (False, True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda theta, z: line(theta, R().normal(size=z.shape)), "rng of its own"),
        (lambda theta, z: line(theta, signal.lfilter([0.8], [1, -0.6], z, 0)), "depend on each"),
    ],
)
def test_a_generator_that_is_no_function_of_each_row_is_named(function, cause):
    objective = fr.Objective(fr.CustomGenerator(function, 2), R(0).normal(size=500), rng=0)
    result = fr.minimize(objective, [0.1, 1.1])
    assert (result.success, cause in result.message) == (False, True)
    with pytest.warns(fr.TrainingWarning, match=f"{cause}.*fit_simulator"):
        objective([0.1, 1.1])


def test_scipy_is_warned_of_parameters_that_it_cannot_see():
    with pytest.warns(fr.TrainingWarning, match=r"theta\[0\] is 0.*fit_simulator"):
        fr.Objective(fr.CustomGenerator(branch, 2, 2), BRANCHED, rng=0)([0.5, 2])
    with pytest.warns(fr.TrainingWarning, match="float32.*fit_simulator"):
        fr.Objective(fr.CustomGenerator(in_float32, 2), BRANCHED, rng=0).residuals([0.5, 2])


def test_a_generator_may_seed_its_own_numbers_from_its_inputs():
    def seeded(theta, z):
        return line(theta, R(z.view("u8")[0]).normal(size=z.shape))

    np.testing.assert_allclose(fit(seeded, R(0).normal(4, 2, 1000), [3, 1]).x, [4, 2], atol=0.3)


def test_the_check_sees_a_missed_peak_even_beside_a_sentinel():
    def without_peak(theta, z):
        return np.where(z[:, 0] < special.ndtri(0.3), -999, theta[0] * z[:, 1]), None

    y = np.concatenate([np.full(900, -999), R(0).normal(size=1700), R(1).normal(0, 1e-3, 400)])
    result = fit(without_peak, y, [1], inputs=2)
    assert (result.success, "the fit is poor" in result.message) == (False, True)


def test_a_generator_that_ignores_x_is_no_success_and_no_silent_model():
    x = R(0).normal(size=800)
    generator = fr.CustomGenerator(lambda theta, inputs: line(theta, inputs[:, 1]), 2, 2)
    objective = fr.Objective(generator, 2 * x + R(1).normal(size=800), x=x, rng=0)
    result = fr.minimize(objective, [0, 1])
    assert (result.success, "x's input 0" in result.message) == (False, True)
    with pytest.warns(fr.TrainingWarning, match="the fit is poor"):
        fr.to_model(objective, result)


def test_scipys_cap_on_evaluations_does_not_end_a_long_run(monkeypatch):
    given = []
    monkeypatch.setattr(
        optimize, "minimize", lambda *, options, **_: given.append(options) or 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        fr.minimize(lambda v: (v @ v, 2 * v), [1.0], "L-BFGS-B", 100_000)
    assert given[0]["maxfun"] > 100 * given[0]["maxiter"] == 10**7


def test_adam_goes_on_after_ctrl_c_as_if_nothing_had_happened():
    def interrupt(so_far):
        if so_far.nit == 7:
            raise KeyboardInterrupt

    objective, theta = fr.Objective(NET, COLUMNS["two modes"], rng=0), NET.init(0)
    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        first = fr.minimize(objective, theta, "adam", 12, 0.5, callback=interrupt)
    whole = fr.minimize(objective, theta, "adam", 12, 0.5)
    assert np.array_equal(fr.minimize(objective, first, "adam", 5, 0.5).x, whole.x)


def test_a_slope_on_timestamps_is_found_beside_its_intercept():
    def regression(theta, inputs):
        design = np.column_stack([np.ones(len(inputs)), inputs])
        return design @ theta, lambda d: d @ design

    x = 1.7e9 + R(4).uniform(0, 86_400, 300)
    y = 50 + 1e-4 * (x - 1.7e9) + 2 * R(5).normal(size=300)
    result = fit(regression, y, [0, 0, 1], inputs=2, x=x)
    assert result.success
    assert result.x[1] == pytest.approx(np.polyfit(x - 1.7e9, y, 1)[0], rel=0.1)
    assert abs(result.x[2]) == pytest.approx(2, rel=0.1)  # either sign gives the same noise


@pytest.mark.parametrize("with_pullback", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_shape_does_not_jump_across_its_pole(with_pullback, seed):
    def weibull(theta, z):
        logs = np.log(-special.log_ndtr(-z))
        out = theta[1] * np.exp(logs / theta[0])

        def pullback(d):
            return [-(d * out * logs).sum() / theta[0] ** 2, (d * out).sum() / theta[1]]

        return out, pullback if with_pullback else None

    y = 10 * R(seed).weibull(4, 150)
    np.testing.assert_allclose(
        fit(weibull, y, [1, 1]).x, stats.weibull_min.fit(y, floc=0)[::2], rtol=0.1
    )


@pytest.mark.parametrize("total", [1, 100, 6000])
def test_a_table_of_shares_is_checked_like_one_of_counts(total):
    values, shares = np.arange(13), stats.binom(12, 0.5).pmf(np.arange(13))
    weights = np.round(total * shares) if total > 100 else total * shares
    assert fit(line, values, [1, 1], weights=weights).success
    assert not fit(
        lambda t, z: (-t[0] * special.log_ndtr(-z), None), values, [1], weights=weights
    ).success


def test_data_that_float32_cannot_resolve_are_refused():
    with pytest.raises(ValueError, match=r"y varies too little.*float64"):
        fr.Objective(fr.MLP([1, 4, 1], dtype="float32"), 1.7e9 + 10 * R(0).normal(size=99))


def test_a_network_that_fits_is_a_success_although_its_loss_still_falls():
    result = fr.minimize(fr.Objective(NET, COLUMNS["two modes"], rng=0), NET.init(0), "BFGS")
    assert (result.nit, result.success) == (200, True)
