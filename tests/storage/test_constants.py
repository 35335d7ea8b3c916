"""A stored model's distribution depends on its record, and on no constant that may change."""

import ast
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr
from support import saved_draws

FILES = sorted((Path(__file__).parent / "saved").glob("v3*.flatrank"))
# These set how work is split, how finely a summary is resolved, or what is shown.
FREE = r"CHUNK_\w+|CHAIN_VALUES|PATH_VALUES|SCORED_VALUES|PLOTTED_DRAWS|DAMAGED|P|BASE_FORECASTS"
FREE += r"|CELLS|POINTS|FINER|MOST_SCORES|ROUNDS|REACHES|NODES|FEW_ATOMS"
FREE_MODULES = r"plots|summary|cubature\.\w+"
# These are a part of the format. To change one, move it into the record and migrate.
FIXED = {
    "ACTIVITY_SPANS": "(3, 12, 48)",
    "CALENDAR_EVENTS": (
        "('day of the month', 'last day of the month', 'first weekday of the month', "
        "'last weekday of the month', 'date', \"weekday's turn in a month\", "
        "\"weekday's last turn in a month\", 'days from Easter')"
    ),
    "CYCLES": "{'hour': 24, 'day of the month': 31, 'month': 12, 'weekday': 7}",
    "DATE_PARTS": "(*CYCLES, 'year', 'year and month')",
    "GRID_POINTS": "2 ** 16",
    "IDENTITY": "Curve(np.array([0.0, 1]), np.array([0.0, 1]))",
    "LEAK": "1e-06",
    "LEAST_CHANCE": "1e-07",
    "MEAN_SIZE": "0.8",
    "NUDGE": "1e-09",
    "PRINTED_CHANGES": "16",
    "PRIOR_STEPS": "(120, 1.5)",
    "RECENT_LAGS": "3",
    "REDRAWS": "30",
    "RESUMES": "(0.03, 0.25)",
    "SCALES": "('scores', 'plain', 'logs', 't')",
    "SHARED_STEPS": "(120, 1.5)",
    "STAYS": "(0.03, 0.25)",
    "TAIL_STEPS": "np.append(np.linspace(0, 3, 61)[1:], 40)",
    "TRIES": "5000",
}


def modules(package):
    prefix = f"flatrank.{package}."
    return {
        name.removeprefix(prefix): m for name, m in sys.modules.items() if name.startswith(prefix)
    }


def test_the_constants_that_draw_are_those_of_the_format():
    found = {}
    for name, module in modules("_distributions").items():
        for node in ast.parse(Path(module.__file__).read_text()).body:
            if isinstance(node, ast.Assign) and not re.fullmatch(FREE_MODULES, name):
                names = ast.unparse(node.targets[0]).strip("()").split(", ")
                found |= {n: ast.unparse(node.value) for n in names if not re.fullmatch(FREE, n)}
    assert found == FIXED


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_stored_model_needs_nothing_of_the_fitting_package(file, monkeypatch):
    for module in modules("_fitting").values():
        for name in [name for name in vars(module) if not name.startswith("__")]:
            monkeypatch.delattr(module, name)
    expected = json.loads(file.with_suffix(".json").read_text())
    draws = saved_draws(fr.load(file), expected)
    np.testing.assert_allclose(draws, expected["draws"], rtol=1e-3, atol=1e-3)
