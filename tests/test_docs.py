import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text() and page.name != "gpu.md"
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib").use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    assert "fr" in names


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


PUBLIC = [("flatrank", name) for name in fr.__all__ if name != "__version__"] + [
    ("flatrank.sklearn", "RankRegressor"),
    ("flatrank.sklearn", "crps_scorer"),
    ("flatrank.torch", "wrap"),
    ("flatrank.jax", "wrap"),
]


@pytest.mark.parametrize(("where", "name"), PUBLIC)
def test_every_public_name_has_an_example_that_runs(where, name, tmp_path, monkeypatch):
    pytest.importorskip(where.rpartition(".")[2])
    module = pytest.importorskip(where)
    monkeypatch.chdir(tmp_path)
    names = vars(module) | {"np": np, "fr": fr, "rng": np.random.default_rng(0)}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted > failed == 0
