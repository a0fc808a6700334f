"""The README's code, every docstring example and every example script runs.

`tox -e docs` runs the other pages, as it builds the site.
"""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import confsets as cs
import confsets_delta
from confsets.core import registry

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PUBLIC = {name: getattr(cs, name) for name in cs.__all__} | {
    name: getattr(confsets_delta, name) for name in confsets_delta.__all__
}
PUBLIC |= {name: getattr(cs.testing, name) for name in cs.testing.__all__}
EXAMPLES = [
    example
    for name, thing in PUBLIC.items()
    if inspect.isfunction(thing) or inspect.isclass(thing)
    for example in doctest.DocTestFinder().find(thing, name, globs={})
    if example.examples
]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = dict(registry._table())
    monkeypatch.setattr(registry, "_table", lambda: table)


def test_the_readmes_code_runs_and_its_links_lead_somewhere():
    text = README.read_text(encoding="utf-8")
    (block,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(compile(block, README.name, "exec"), {"__name__": "manual"})
    targets = re.findall(r"\]\(([^)#]+)", text)
    assert targets and not [target for target in targets if not (ROOT / target).exists()]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs_when_pasted(example):
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


def test_the_recipe_for_krls_gives_its_slopes_and_first_differences():
    text, scope = (ROOT / "docs/migrating.md").read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[-1], scope)
    X, y, sigma = scope["X"], scope["y"], scope["sigma"]
    Z = ((X - X.mean()) / X.std()).to_numpy()

    def gram(rows):
        return np.exp(-((rows[:, None] - Z) ** 2).sum(axis=2) / sigma)

    weights = np.linalg.solve(gram(Z) + scope["krls_lambda"] * np.eye(len(Z)), y - y.mean())
    slope = (-2 / sigma * (Z[:, :1] - Z[:, 0]) * gram(Z) @ weights).mean() / X.iloc[:, 0].std()
    low, high = (np.column_stack([Z[:, 0], np.full(len(Z), end)]) for end in np.unique(Z[:, 1]))
    difference = ((gram(high) - gram(low)) @ weights).mean()
    np.testing.assert_allclose(scope["effects"], [slope, difference], rtol=1e-4)


def test_the_site_has_a_page_for_every_public_class_and_function():
    text = (ROOT / "docs/reference.rst").read_text("utf-8")
    listed = set(re.findall(r"^   (?:testing\.)?(\w+)$", text, re.MULTILINE))
    assert set(PUBLIC) - listed == {"hookimpl", "testing", "toolkit"}


def test_the_reference_lists_every_public_and_registered_name():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    built_in = cs.plugins().query("source.str.startswith('confsets_')", engine="python")["name"]
    assert not [name for name in [*PUBLIC, *built_in] if not re.search(rf"[`.]{name}[`(.]", text)]


def test_the_quickstart_prints_the_readmes_summary_and_saves_a_picture(capsys):
    found = runpy.run_path(str(ROOT / "docs/examples/quickstart.py"))
    printed = capsys.readouterr().out
    assert "Exact binary regression" in printed and "Kernel regression" in printed
    assert Path("quickstart.png").stat().st_size > 10_000
    rows = re.findall(
        r"^(?:Intercept|GPA|TUCE|PSI) +(\S+) +(\S+) +(\S+)", README.read_text("utf-8"), re.M
    )[:4]  # the odds ratios follow
    table = np.column_stack([found["exact"].params, found["exact"].conf_int()])
    assert (abs(np.array(rows, dtype=float) - table) < 0.02 * np.ptp(table, axis=1)[:, None]).all()


def test_the_typed_script_runs():
    assert runpy.run_path(str(ROOT / "docs/examples/typed.py"))["exact"].nobs == 60
