import pickle

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from support import lognormal

RNG = np.random.default_rng(0)
LINE = fr.MLP([1, 1])


@pytest.mark.parametrize(
    ("net", "theta", "noise", "law"),
    [
        (LINE, [2, 1], None, stats.norm(1, 2)),
        (LINE, [-2, 1], stats.t(5), stats.t(5, 1, 2)),
        (fr.MLP([2, 1]), [3, 4, 1], None, stats.norm(1, 5)),
        (fr.CustomGenerator(lognormal, 2), [0, 0.5], None, stats.lognorm(0.5)),
    ],
)
def test_the_model_has_the_generators_law(net, theta, noise, law):
    model = fr.to_model(fr.Objective(net, [0, 1], noise=noise), theta)
    levels = np.array([0.01, 0.3, 0.5, 0.9])
    np.testing.assert_allclose(model.cdf(law.ppf(levels)), levels, atol=1e-3)
    np.testing.assert_allclose(law.cdf(model.quantile(levels)), levels, atol=1e-3)
    assert model.mean() == pytest.approx(law.mean(), abs=0.01)
    assert stats.kstest(model.sample(5000, rng=0), law.cdf).pvalue > 0.01
    y = law.rvs(2000, random_state=1)
    assert model.check(y, rng=0).pvalue > 0.01 > model.check(y + law.std(), rng=0).pvalue
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).sample(9, rng=0), model.sample(9, rng=0)
    )


def test_a_model_with_x_keeps_names_and_survives_a_file(tmp_path):
    pd = pytest.importorskip("pandas")
    x, y = (pd.DataFrame(RNG.random((5, 2)), columns=list(names)) for names in ("ab", "uv"))
    theta = [1, 0, 0, 10, 0.1, 0.2, 0, 0]  # u = a + 0.1 z, v = 10 b + 0.2 z
    fr.to_model(fr.Objective(fr.MLP([3, 2]), y, fr.EnergyScore(), x=x), theta).save(tmp_path / "m")
    model = fr.load(tmp_path / "m")
    assert model.columns == ("u", "v")
    np.testing.assert_allclose(model.mean(x[["b", "a"]]), x * [1, 10], atol=1e-9)
    draws = model.sample(4000, x, rng=0)
    np.testing.assert_allclose(draws.std(axis=1), 5 * [[0.1, 0.2]], rtol=0.05)


def test_a_result_gives_its_history_to_the_plot():
    pytest.importorskip("matplotlib").use("Agg")
    y = np.random.default_rng(1).standard_normal(200)
    objective = fr.Objective(LINE, y, rng=0)
    result = fr.minimize(objective, [1, 0], steps=5)
    assert np.array_equal(fr.to_model(objective, result).history, result.history)
    for theta in (result, result.x):
        assert len(fr.to_model(objective, theta).plot(y, rng=0).axes) >= 3


def test_what_cannot_be_a_model_or_a_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="an array for its noise"):
        fr.to_model(fr.Objective(LINE, [0, 1], noise=np.eye(2)), [1, 0])
    with pytest.raises(ValueError, match=r"theta must have shape \(2,\)"):
        fr.to_model(fr.Objective(LINE, [0, 1]), [1])
    with pytest.raises(TypeError, match=r"objective must be a flatrank\.Objective"):
        fr.to_model(LINE, [1, 0])
    simulator = fr.to_model(fr.Objective(fr.CustomGenerator(lognormal, 2), [0, 1]), [0, 1])
    with pytest.raises(TypeError, match="pickle the model instead"):
        simulator.save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []
