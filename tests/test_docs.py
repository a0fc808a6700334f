"""Every Python block of the manual, every docstring example and every example script runs."""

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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {name: getattr(cs, name) for name in cs.__all__} | {
    name: getattr(confsets_delta, name) for name in confsets_delta.__all__
}
PUBLIC |= {name: getattr(cs.testing, name) for name in cs.testing.__all__}
DOCUMENTED = {
    name: thing
    for name, thing in PUBLIC.items()
    if inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception))
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = dict(registry._table())
    monkeypatch.setattr(registry, "_table", lambda: table)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, page.name, "exec"), scope)
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for target in re.findall(r"\]\(([^)#]+)", prose):
        assert (page.parent / target).exists(), target


@pytest.fixture(scope="module")
def examples_scope():
    """The names that docstring examples take for granted, as docs/api.md defines them."""
    scope = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)[1], scope
    )
    return scope


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_names_example_holds(name, examples_scope):
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    outcome = runner.run(
        parser.get_doctest(PUBLIC[name].__doc__, dict(examples_scope), name, None, 0)
    )
    assert outcome.attempted and not outcome.failed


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
        r"^(?:Intercept|GPA|TUCE|PSI) +(\S+) +(\S+) +(\S+)", PAGES[0].read_text("utf-8"), re.M
    )[:4]  # the odds ratios follow
    table = np.column_stack([found["exact"].params, found["exact"].conf_int()])
    assert (abs(np.array(rows, dtype=float) - table) < 0.02 * np.ptp(table, axis=1)[:, None]).all()


def test_the_typed_script_runs():
    assert runpy.run_path(str(ROOT / "docs/examples/typed.py"))["exact"].nobs == 60
