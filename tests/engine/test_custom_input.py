"""What goes wrong with users' own parts and weights."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import flatrank as fr
from entries import bridge
from support import assert_same_bits, lognormal, mean_gap, small_problem

Y = stats.lognorm(0.5, scale=np.e).rvs(2000, random_state=0)
NET, THETA = fr.MLP([1, 1]), [1.0, 2.0]
WEIGHTED = {
    "objective": lambda w: fr.Objective(NET, Y[:3], weights=w),
    "resample": lambda w: fr.Objective(NET, Y).resample(Y[:3], weights=w),
    "loss": lambda w: fr.EnergyScore()(np.eye(3), Y[:3], weights=w),
    "histogram": lambda w: fr.RankLoss().histogram_vjp(np.eye(3), Y[:3], weights=w),
}


@pytest.mark.parametrize("entry", WEIGHTED)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], r"weights has 1 negative value \(first at row 1\)"),
        ([1, 1, np.nan], "weights has 1 NaN"),
        ([0, 0, 0], "weights are all zero"),
        ([1, 1], r"weights must have shape \(3,\)"),
        (["a", "b", "c"], "weights must hold real numbers"),
    ],
)
def test_bad_weights_are_named(entry, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        WEIGHTED[entry](weights)


def test_refused_weights_leave_the_objective_as_it_was():
    objective, theta = small_problem(weights=np.arange(300))
    before = objective(theta)
    with pytest.raises(ValueError, match="all zero"):
        objective.resample(Y[:3], weights=np.zeros(3))
    with pytest.raises(ValueError, match="give new weights"):
        objective.resample(Y[:300])
    assert_same_bits(objective(theta), before)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda theta, z: z, r"must return \(out, pullback\)"),
        (lambda theta, z: (z[1:], None), "function's out must have shape"),
        (lambda theta, z: (z, 3), "function's pullback must be callable"),
        (lambda theta, z: (z, lambda d: [1, 2, 3]), r"d_theta must have shape \(2,\)"),
        (lambda theta, z: (z, lambda d: None), "d_theta must be an array"),
        (lambda theta, z: (z, None), "gives no pullback"),
    ],
)
def test_a_generators_wrong_answer_is_named(function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.Objective(fr.CustomGenerator(function, 2), Y)(THETA)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda g, y: 1.0, {}, r"must return \(value, d_samples\)"),
        (lambda g, y: (y, g), {}, "value must be one number"),
        (lambda g, y: (1.0, g.T), {}, r"d_samples must have shape \(2000, 10\)"),
        (mean_gap, {"weights": Y}, r"must take \(samples, y, weights\)"),
    ],
)
def test_a_losss_wrong_answer_is_named(function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.Objective(NET, Y, fr.CustomLoss(function), **options)(THETA)


@pytest.mark.parametrize("part", ["generator", "loss"])
def test_a_functions_exception_passes_through_and_harms_nothing(part):
    faults = []

    def fickle(function):
        def call(*arguments):
            if faults:
                arguments[1][:] = 0  # its own copy
                raise faults.pop()
            return function(*arguments)

        return call if (function is lognormal) == (part == "generator") else function

    generator, loss = fr.CustomGenerator(fickle(lognormal), 2), fr.CustomLoss(fickle(mean_gap))
    objective = fr.Objective(generator, Y, loss)
    before = objective(THETA)
    faults.append(KeyError("mine"))
    with pytest.raises(KeyError, match="mine"):
        fr.minimize(objective, THETA)
    assert_same_bits(objective(THETA), before)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_simulator_that_overflows_gives_infinity():
    objective = fr.Objective(fr.CustomGenerator(lognormal, 2), Y, fr.PooledRankLoss())
    assert_same_bits(objective([0, 1e4]), (np.inf, np.zeros(2)))
    assert (objective.residuals([0, 1e4]) == np.inf).all()


@pytest.mark.parametrize("derivative", [True, False])
def test_least_squares_calibrates_a_simulator(derivative):
    function = lognormal if derivative else lambda theta, z: (lognormal(theta, z)[0], None)
    objective = fr.Objective(fr.CustomGenerator(function, 2), Y, fr.PooledRankLoss(), rng=0)
    jacobian = objective.jacobian if derivative else "2-point"
    found = optimize.least_squares(objective.residuals, [0.5, 1], jacobian).x
    np.testing.assert_allclose(found, [1, 0.5], atol=0.04)


def test_a_loss_that_is_no_sum_of_squares_has_no_residuals():
    objective = fr.Objective(NET, Y, fr.RankLoss() + fr.EnergyScore())
    for method in (objective.residuals, objective.jacobian):
        with pytest.raises(ValueError, match="needs a loss of rank losses alone"):
            method(THETA)


def test_custom_parts_and_weights_pickle():
    generator, loss = fr.CustomGenerator(lognormal, 2), fr.CustomLoss(mean_gap) + fr.RankLoss()
    for objective in (fr.Objective(generator, Y, loss), fr.Objective(NET, Y, weights=Y)):
        assert_same_bits(pickle.loads(pickle.dumps(objective))(THETA), objective(THETA))


@pytest.mark.skipif(not hasattr(stats, "make_distribution"), reason="needs SciPy 1.15")
@pytest.mark.parametrize("kind", ["made", "shifted"])
def test_new_style_noise_pickles_rightly_or_is_refused(kind):
    noise = stats.make_distribution(stats.gamma)(a=2) if kind == "made" else stats.Normal(mu=2)
    objective = fr.Objective(NET, Y, noise=noise)
    try:
        outcome = pickle.loads(pickle.dumps(objective)).value(THETA)
    except TypeError as error:
        outcome = str(error)
    assert outcome == objective.value(THETA) or "does not survive pickling" in outcome


class Doubled(fr.MLP):
    def __call__(self, theta, inputs, **options):
        return 2 * super().__call__(theta, inputs, **options)


class Halved(fr.RankLoss):
    def value_and_grad(self, *arguments, **options):
        return [part / 2 for part in super().value_and_grad(*arguments, **options)]


@pytest.mark.parametrize(
    "use",
    [
        lambda: fr.Objective(Doubled([1, 1]), Y),
        lambda: fr.CustomObjective(Doubled([1, 1]), Y, print),
        lambda: fr.fit(Y, net=Doubled([1, 1])),
        lambda: fr.Objective(NET, Y, Halved()),
        lambda: fr.fit(Y, loss=Halved()),
        lambda: 2 * Halved(),
        lambda: fr.Sliced(Halved()),
        lambda: bridge("torch").wrap(Doubled([1, 1])),
        lambda: bridge("jax").wrap(Halved()),
    ],
)
def test_a_subclass_whose_methods_would_be_ignored_is_refused(use):
    with pytest.raises(TypeError, match="which would not be called"):
        use()


def test_a_subclass_that_only_adds_is_accepted():
    class Named(fr.MLP):
        name = "mine"

    assert_same_bits(*(fr.Objective(net, Y, rng=0)(THETA) for net in (Named([1, 1]), NET)))


@pytest.mark.parametrize("method", ["adam", "L-BFGS-B", "Newton-CG", "Nelder-Mead"])
def test_an_objectives_own_call_is_what_is_minimised(method):
    class Penalised(fr.Objective):
        def __call__(self, theta):
            value, gradient = super().__call__(theta)
            return value + 1e3 * (theta + 1) @ (theta + 1), gradient + 2e3 * (theta + 1)

    objective = Penalised(NET, Y[:50], fr.RankLoss(), rng=0)
    result = fr.minimize(objective, THETA, method, learning_rate=0.1)
    np.testing.assert_allclose(result.x, -1, atol=0.01)
    assert objective.value(result.x) == objective(result.x)[0]
    with pytest.raises(TypeError, match="give it its own residuals"):
        objective.residuals(THETA)


def test_an_objectives_own_call_may_build_on_value():
    class Shifted(fr.Objective):
        def __call__(self, theta):
            return self.value(theta) + 1, super().__call__(theta)[1]

    plain = fr.Objective(NET, Y, rng=0).value(THETA)
    assert Shifted(NET, Y, rng=0)(THETA)[0] == Shifted(NET, Y, rng=0).value(THETA) == plain + 1


class Labelled(fr.CustomGenerator):
    def __init__(self, label):
        super().__init__(lognormal, 2)
        self.label = label


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_the_model_of_a_generators_subclass_unpickles():
    model = fr.to_model(fr.Objective(Labelled("mine"), Y), THETA)
    assert pickle.loads(pickle.dumps(model)).mean() == model.mean()
