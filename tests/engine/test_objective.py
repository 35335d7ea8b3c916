import numpy as np
import pytest
import scipy.optimize

import flatrank as fr
from reference import finite_differences, relative_error
from support import assert_same_bits, mixture, mixture_distance, run_python, small_problem


def test_gradient_is_a_fresh_contiguous_float64_array(dtype):
    objective, theta = small_problem(dtype=dtype)
    (value, first), (_, second) = objective(theta), objective(theta)
    assert (type(value), first.dtype, first.flags.c_contiguous) == (float, np.float64, True)
    assert not np.shares_memory(first, second)
    assert np.array_equal(first, second)


def test_theta_changed_in_place_is_seen():
    objective, theta = small_problem()
    objective(theta)
    theta += 0.1
    assert_same_bits(objective(theta), small_problem()[0](theta.copy()))


def test_later_writes_to_the_data_are_not_seen():
    net, y, x = fr.MLP([2, 3, 1]), mixture(50), np.linspace(0, 1, 50)
    expected = fr.Objective(net, y, x=x, rng=0)(net.init(0))
    objective = fr.Objective(net, y, x=x, rng=0)
    y[:], x[:] = 0, 0
    assert_same_bits(objective(net.init(0)), expected)


def test_scale_multiplies_value_and_gradient():
    objective, theta = small_problem()
    value, gradient = objective(theta)
    assert (objective.scale, objective.draws) == (100, 1024)
    objective.scale = 400
    assert_same_bits(objective(theta), (4 * value, 4 * gradient))


@pytest.mark.parametrize("length", [1e-30, 1, 1e30])
def test_hessp_matches_differences_of_the_gradient(dtype, length):
    exact, theta = small_problem()
    p = np.random.default_rng(0).standard_normal(len(theta))
    expected = finite_differences(lambda point: exact(point)[1] @ p, theta, 1e-5)
    found = small_problem(dtype=dtype)[0].hessp(theta, length * p) / length
    assert relative_error(found, expected) < {"float32": 1e-3, "float64": 1e-7}[dtype]


def test_hessp_of_an_int8_zero_vector_is_zero():
    objective, theta = small_problem()
    assert_same_bits([objective.hessp(theta, np.zeros(len(theta), "int8"))], [0 * theta + 0])


def test_resample_draws_new_noise_from_the_seed():
    (one, theta), (other, _) = small_problem(), small_problem()
    values = [one.value(theta)]
    for _ in range(3):
        one.resample()
        other.resample()
        values.append(one.value(theta))
        assert other.value(theta) == values[-1]
    assert len(set(values)) == 4


def test_resample_takes_data_of_another_length():
    net, loss, y, x = fr.MLP([2, 3, 1]), fr.RankLoss(0.1), mixture(500), np.linspace(0, 1, 500)
    swapped = fr.Objective(net, y[:20] + 1, loss, x=x[:20], rng=0)
    swapped(net.init(0))
    swapped.resample(y, x)
    direct = fr.Objective(net, y, loss, x=x, rng=0)
    direct.resample()
    assert_same_bits(swapped(net.init(0)), direct(net.init(0)))


def test_a_refused_resample_changes_nothing():
    objective, theta = small_problem()
    before = objective(theta)
    with pytest.raises(ValueError, match="NaN"):
        objective.resample([1, np.nan])
    assert_same_bits(objective(theta), before)


@pytest.mark.parametrize("loss", [fr.RankLoss(), fr.BumpLoss()])
def test_a_start_far_from_the_data_warns(loss):
    net = fr.MLP([1, 10, 1])
    objective = fr.Objective(net, 23 + mixture(200), loss, rng=0)
    with pytest.warns(fr.TrainingWarning, match="gradient is zero.*scaled_to"):
        scipy.optimize.minimize(objective, net.init(0), jac=True, method="L-BFGS-B")


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "SLSQP"])
@pytest.mark.slow
def test_scipy_learns_the_mixture_with_default_tolerances(method):
    net, distances = fr.MLP([1, 10, 1]), []
    for seed in range(3):
        objective = fr.Objective(net, mixture(10_000, seed), rng=seed)
        result = scipy.optimize.minimize(
            objective, net.init(seed), jac=True, method=method, options={"maxiter": 200}
        )
        distances.append(mixture_distance(net, result.x))
    assert np.median(distances) <= 0.03


FIRST_ORDER = ["L-BFGS-B", "BFGS", "SLSQP", "CG", "TNC"]
SECOND_ORDER = ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"]


@pytest.mark.parametrize("method", FIRST_ORDER + SECOND_ORDER)
def test_scipy_methods_lower_the_loss(dtype, method):
    y = mixture(300)
    net = fr.MLP([1, 6, 1], dtype=dtype).scaled_to(y)
    objective, theta = fr.Objective(net, y, rng=0), net.init(0)
    second_order = {"hessp": objective.hessp} if method in SECOND_ORDER else {}
    options = {"maxfun" if method == "TNC" else "maxiter": 30}
    result = scipy.optimize.minimize(
        objective, theta, jac=True, method=method, options=options, **second_order
    )
    assert result.fun < 0.5 * objective.value(theta)


def test_basinhopping_lowers_the_loss():
    objective, theta = small_problem()
    local = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 10}}
    result = scipy.optimize.basinhopping(objective, theta, 2, minimizer_kwargs=local, seed=0)
    assert result.fun < 0.1 * objective.value(theta)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_differential_evolution_runs_on_two_workers():
    objective, theta = small_problem(3000)
    start = objective(theta)[0]
    options = {"maxiter": 4, "popsize": 3, "polish": False, "updating": "deferred", "seed": 0}
    bounds = [(-2, 2)] * len(theta)
    result = scipy.optimize.differential_evolution(objective.value, bounds, workers=2, **options)
    assert result.fun == objective.value(result.x) < 0.5 * start


@pytest.mark.slow
def test_ten_million_observations_need_under_512_mb():
    growth = run_python("""
        import resource, sys, numpy as np, flatrank as fr
        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        y = np.random.default_rng(0).standard_normal(10_000_000)
        net, before = fr.MLP([1, 10, 1]), peak()
        assert fr.Objective(net, y, rng=0)(net.init(0))[1].any()
        print(peak() - before)
    """)
    assert int(growth) < 512e6
