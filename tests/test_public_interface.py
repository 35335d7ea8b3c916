"""What was released stays: a name may gain arguments with defaults, and lose or move none."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import flatrank as fr

TESTS = Path(__file__).parent
MADE_BY_FUNCTIONS = (
    fr.Model,
    fr.Forecaster,
    fr.SimulatorResult,
    fr.RankTestResult,
    fr.RankCheck,
    fr.Forecast,
    fr.PanelForecast,
    fr.Backtest,
    Exception,
)


def arguments(function):
    found = inspect.signature(function).parameters.values()
    return [
        "*" * (one.kind is one.KEYWORD_ONLY)
        + one.name
        + ("" if one.default is one.empty else f"={one.default!r}".replace(" ", ""))
        for one in found
        if one.name != "self"
    ]


def members(owner):
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    yield from ((field.name, []) for field in fields if not field.name.startswith("_"))
    for name, member in inspect.getmembers(owner):
        ours = getattr(getattr(member, "fget", member), "__module__", "") or ""
        if ours.startswith("flatrank") and (name == "__call__" or not name.startswith("_")):
            yield name, arguments(member) if callable(member) else []


def interface(module):
    """{name: arguments}, with keyword-only ones starred."""
    named = {name: getattr(module, name) for name in module.__all__}
    found = {}
    for name, thing in named.items():
        private = inspect.isclass(thing) and issubclass(thing, MADE_BY_FUNCTIONS)
        found[name] = arguments(thing) if callable(thing) and not private else []
        found |= {f"{name}.{member}": given for member, given in members(thing)}
    return found


@pytest.fixture(params=["flatrank", "flatrank.sklearn", "flatrank.torch", "flatrank.jax"])
def module(request):
    pytest.importorskip(request.param.rpartition(".")[2])
    return pytest.importorskip(request.param)


def test_released_names_and_arguments_are_kept(module):
    lines = map(str.split, (TESTS / "released_interface.txt").read_text().splitlines())
    released = {name: given for where, name, *given in lines if where == module.__name__}
    current = interface(module)
    assert current.keys() == released.keys(), "list each new name in released_interface.txt"
    for name, given in released.items():
        positional = [one for one in given if not one.startswith("*")]
        assert current[name][: len(positional)] == positional, name
        assert set(given) <= set(current[name]), name
        assert all("=" in one for one in set(current[name]) - set(given)), name


def test_the_api_page_names_all_that_is_public(module):
    words = set(re.findall(r"\w+", (TESTS.parent / "docs" / "api.md").read_text()))
    for name, given in interface(module).items():
        names = {*name.split("."), *(one.strip("*").partition("=")[0] for one in given)}
        assert names <= words | {"__call__"}, name
