"""Fills the page `methods/code` with the docstring of each function that an equation links to."""

import inspect
import itertools
import pkgutil
import re
from pathlib import Path

PAGE = "methods/code"
LINK = re.compile(r"\{py:obj\}`~?(confsets[\w.]+)`")


def split(name):
    """The module that defines a dotted name, and the rest of it."""
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        # A name that has gone raises here, and so fails the build.
        if inspect.ismodule(pkgutil.resolve_name(".".join(parts[:count]))):
            return ".".join(parts[:count]), ".".join(parts[count:])
    raise ValueError(name)


def directive(module, rest):
    thing = pkgutil.resolve_name(f"{module}:{rest}")
    if inspect.isclass(thing):
        return f".. autoclass:: {rest}"
    if "." in rest:
        return f".. auto{'method' if callable(thing) else 'property'}:: {rest}"
    return f".. auto{'function' if callable(thing) else 'data'}:: {rest}"


def fill(app, docname, source):
    if docname != PAGE:
        return
    pages = list(Path(app.srcdir, "methods").glob("*.md"))
    for page in pages:
        app.env.note_dependency(page)
    names = {name for page in pages for name in LINK.findall(page.read_text("utf-8"))}
    for module, members in itertools.groupby(sorted(map(split, names)), lambda pair: pair[0]):
        lines = [f"``{module}``", "-" * (len(module) + 4), "", f".. currentmodule:: {module}"]
        lines += [f"\n{directive(*member)}" for member in members]
        source[0] += "\n\n" + "\n".join(lines)


def setup(app):
    app.connect("source-read", fill)
    return {"parallel_read_safe": True}
