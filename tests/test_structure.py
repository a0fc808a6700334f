"""The core stays small, no modules import each other in a circle, and private means private."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ROOT / "src/confsets"
MOST_CORE_LINES = 4000
BARE_FLOATS_A_LINE = 5 / 1000


def module_name(path, package):
    return ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


SOURCES = {
    module_name(path, package): path.read_text("utf-8")
    for package in [CORE, *ROOT.glob("plugins/confsets_*")]
    for path in package.rglob("*.py")
}


def imports(source):
    """Every dotted name imported: at the top, inside a function, or only for type checkers."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def circle(sources):
    graph = {
        module: {name if name in sources else name.rpartition(".")[0] for name in imports(source)}
        for module, source in sources.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def foreign_privates(source):
    """Private names that a module imports, or reads without giving them a value itself."""
    own, read = set(), {part for name in imports(source) for part in name.split(".")}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            (own if isinstance(node.ctx, ast.Store) else read).add(node.attr)
        elif isinstance(node, ast.FunctionDef):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
    return set(filter(is_private, read - own))


def test_the_core_is_small():
    files = CORE.rglob("*.py")
    assert sum(len(path.read_bytes().splitlines()) for path in files) < MOST_CORE_LINES


def bare_floats(source):
    """The floats other than 0, ½, 1 and 2 in the bodies of functions."""
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    nodes = {node for function in functions for line in function.body for node in ast.walk(line)}
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return [value for value in values if isinstance(value, float) and value not in (0, 0.5, 1, 2)]


def test_constants_have_names():
    assert bare_floats("A = 0.1\ndef f(x):\n    return A + 0.5 * x - 0.3") == [0.3]
    lines = sum(len(source.splitlines()) for source in SOURCES.values())
    assert (
        sum(len(bare_floats(source)) for source in SOURCES.values()) <= BARE_FLOATS_A_LINE * lines
    )


def test_no_modules_import_each_other_in_a_circle():
    assert "confsets_delta.fit" in SOURCES and not circle(SOURCES)


def test_no_module_reads_anothers_private_names():
    assert not {name: found for name, text in SOURCES.items() if (found := foreign_privates(text))}


@pytest.mark.parametrize(
    "back",
    ["import p.a", "def f():\n    from p import a", "if TYPE_CHECKING:\n    from p.a import A"],
)
def test_a_circle_is_caught(back):
    sources = {"p.a": "from p.b import B", "p.b": "import p.c", "p.c": back}
    assert circle(sources) == set(sources)


@pytest.mark.parametrize(
    "source",
    ["from p.a import _x", "other._x", "class B(A):\n    def f(self):\n        return self._x"],
)
def test_private_access_is_caught(source):
    assert foreign_privates(source) == {"_x"}
