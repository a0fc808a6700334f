"""Confidence sets for regression functions.

`ExactModel` gives finite-sample regions for a binary response, `KernelModel` gives ellipsoids for
functionals of a kernel fit, and `calibration_test` tests predicted probabilities.
"""

import ast
from importlib import import_module
from pathlib import Path

# __init__.pyi says where each public name lives. Each loads at first use, since pandas alone takes
# a third of a second to import.
_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES[name]
    return getattr(import_module(home), name) if home else import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
