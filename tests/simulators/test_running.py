"""Workers, interrupts, the count of simulations, memory and bad input."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import flatrank as fr
from support import run_python
from toy_simulators import BOX, TRUTH, R, fit_normal, normal

Y = normal(TRUTH, 1000, R(1))


def test_processes_a_map_and_a_map_of_futures_give_the_serial_result():
    serial = fit_normal()
    with ThreadPoolExecutor(3) as pool:
        for workers in (2, pool.map, lambda f, tasks: [pool.submit(f, task) for task in tasks]):
            result = fit_normal(workers=workers)
            assert (result.params, result.pvalue) == (serial.params, serial.pvalue)
            assert result.n_simulated == serial.n_simulated


def test_it_counts_the_rows_that_it_simulates_and_needs_few():
    sizes = []
    result = fit_normal(lambda p, size, rng: sizes.append(size) or normal(p, size, rng))
    assert result.n_simulated == sum(sizes) < 300 * len(Y)


def test_the_simulator_is_never_called_outside_the_bounds():
    seen, bounds = [], {"mean": (0, 2.9), "sd": (2.1, 30)}
    fit_normal(lambda p, *rest: seen.append(list(p.values())) or normal(p, *rest), bounds)
    low, high = np.transpose(list(bounds.values()))
    assert ((low <= seen) & (seen <= high)).all()


def test_a_guess_finds_a_needle():
    def needle(p, size, rng):
        return normal(p, size, rng) if abs(p["mean"] - 3) < 1 else np.full(size, np.nan)

    result = fit_normal(needle, {"mean": (-1e4, 1e4), "sd": (0.1, 9)}, guess={"mean": 3.5})
    assert result.params["mean"] == pytest.approx(Y.mean(), abs=0.07)


@pytest.mark.parametrize(("share", "error"), [(0, np.inf), (0.6, 0.5), (0.99, 0.2)])
def test_ctrl_c_gives_the_estimate_so_far(share, error):
    calls = []
    fit_normal(lambda *given: calls.append(1) or normal(*given))
    del calls[round(share * len(calls)) :]

    def simulate(*given):
        if not calls:
            raise KeyboardInterrupt
        return calls.pop() * normal(*given)

    with pytest.warns(fr.TrainingWarning, match="interrupted"):
        result = fit_normal(simulate)
    assert not result.success
    assert abs(result.params["mean"] - Y.mean()) < error
    assert "interrupted" in str(result)


def test_a_progress_bar_counts_the_runs(capsys):
    fit_normal(progress=True)
    assert "run" in capsys.readouterr().err


def failing(p, size, rng):
    raise KeyError("wages")


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_passes_through_with_the_parameters(workers):
    with pytest.raises(KeyError, match=r"(?s)wages.*simulate\(params=\{'mean': "):
        fit_normal(failing, workers=workers)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda size: np.zeros(size + 1), "must give 200 rows, not 201"),
        (lambda size: np.zeros((size, 2)), r"must have shape \(rows,\)"),
        (lambda size: 1.0, "must have shape"),
        (lambda size: None, "must return the draws"),
        (lambda size: ["a"] * size, "simulate's result"),
    ],
)
def test_a_wrong_output_is_named_with_the_parameters(output, message):
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}.*params="):
        fit_normal(lambda p, size, rng: output(size))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"simulate": 3}, "simulate"),
        ({"y": [1, np.nan] * 20}, "y has 20 NaN"),
        ({"y": Y[:5]}, "standard errors need 10"),
        ({"bounds": {"mean": (0, np.inf)}}, r"bounds\['mean'\].*finite"),
        ({"bounds": {"mean": (2, 1)}}, r"must be \(low, high\)"),
        ({"bounds": {"mean": 1}}, r"must be \(low, high\)"),
        ({"bounds": {}}, "from 1 to"),
        ({"bounds": None}, "bounds must be a dict"),
        ({"guess": {"men": 1}}, "guess has"),
        ({"guess": {"mean": 99}}, "outside its bounds"),
        ({"x": Y[:5]}, "x has 5 rows"),
        ({"y": pd.Series(Y), "x": pd.Series(Y)[::-1]}, "index"),
        ({"weights": -Y}, "weights"),
        ({"groups": Y > 3}, "groups has 2 labels"),
        ({"series": True, "groups": Y}, "cannot go with weights or groups"),
        ({"series": "yes"}, "series"),
        ({"workers": 0}, "workers"),
        ({"workers": "all"}, "workers"),
    ],
)
def test_bad_input_is_refused_before_any_simulation(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.fit_simulator(**{"simulate": failing, "y": Y, "bounds": BOX} | given)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize("x", ["None", "rng.normal(size=10**6)"])
def test_a_million_rows_need_under_a_gigabyte(x):
    code = f"""
    import re, numpy as np, flatrank as fr
    def simulate(p, given, rng):
        rows = np.zeros(given) if np.isscalar(given) else given
        return rng.normal(p[0] + rows, p[1])
    rng = np.random.default_rng(0)
    x = {x}
    y = simulate([3, 2], 10**6 if x is None else x, rng)
    result = fr.fit_simulator(simulate, y, [(-9, 9), (0.1, 9)], x, rng=0)
    assert result.success and abs(result.params[1] - 2) < 4 * result.stderr[1] < 0.008, result
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    assert int(run_python(code, timeout=400)) < 2**20


def test_a_simulator_may_write_to_its_x():
    def simulate(p, x, rng):
        x += normal(p, len(x), rng)
        return x

    x = np.arange(1000.0) % 5
    result = fr.fit_simulator(simulate, x + Y, BOX, x, rng=0)
    assert result.params["mean"] == pytest.approx(Y.mean(), abs=0.07)
    assert x.max() == 4
