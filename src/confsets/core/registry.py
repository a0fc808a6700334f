"""Finds plugins, and builds their classes by name."""

import inspect
import os
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, cast

import pandas as pd
import pluggy

from confsets.core import hookspecs
from confsets.core.family import Family
from confsets.core.functional import Functional
from confsets.core.kernel import Kernel
from confsets.core.ranker import Ranker
from confsets.errors import OptionError, PluginError, PluginWarning, choice, listed, nearest

HOOKS = {
    "family": "confsets_families",
    "ranker": "confsets_rankers",
    "kernel": "confsets_kernels",
    "functional": "confsets_functionals",
}
BASES = {"family": Family, "ranker": Ranker, "kernel": Kernel, "functional": Functional}


@dataclass(frozen=True)
class Entry:
    cls: type
    source: str


Table = dict[tuple[str, str], Entry]


@cache
def _table() -> Table:
    disabled = {name.strip() for name in os.environ.get("CONFSETS_DISABLE", "").split(",")}
    table: Table = {}
    # Built-ins go first, so that a clash costs the newcomer its name.
    for point in sorted(entry_points(group="confsets"), key=lambda p: (_external(p), p.name)):
        if not (_external(point) and disabled & {"all", point.name}):
            _load(point, table)
    return table


def _external(point: EntryPoint) -> bool:
    return point.dist is None or point.dist.name != "confsets"


def _load(point: EntryPoint, table: Table) -> None:
    # A manager for each plugin: a shared one stops at the first failure and skips a repeated name.
    manager = pluggy.PluginManager("confsets")
    manager.add_hookspecs(hookspecs)
    faults = []
    try:
        plugin = point.load()
        manager.register(plugin)
        offered = [
            (kind, name, cls)
            for kind, hook in HOOKS.items()
            for classes in getattr(manager.hook, hook)()
            for name, cls in classes.items()
        ]
    except Exception as error:
        faults.append(f"It failed to load: {type(error).__name__}: {error}")
    else:
        hooks = [caller.name for caller in manager.get_hookcallers(plugin) or []]
        if not hooks:
            faults.append("It has no function marked with @confsets.hookimpl.")
        faults += [
            f"There is no hook {hook!r}.{nearest(hook, HOOKS.values())}"
            for hook in hooks
            if hook not in HOOKS.values()
        ]
        for kind, name, cls in offered:
            try:
                _add(table, kind, name, Entry(cls, point.value))
            except PluginError as error:
                faults.append(str(error))
    if faults:
        message = f"confsets plugin {point.name!r} ({point.value}): {' '.join(faults)}"
        warnings.warn(message, PluginWarning, stacklevel=2)


def _add(table: Table, kind: str, name: str, entry: Entry) -> None:
    if not (isinstance(entry.cls, type) and issubclass(entry.cls, BASES[kind])):
        raise PluginError(f"The {kind} {name!r} is not a subclass of a {kind}'s base class.")
    existing = table.get((kind, name))
    # Running a notebook cell again redefines a class; that is no clash.
    if existing and (existing.source, existing.cls.__qualname__) != (
        entry.source,
        entry.cls.__qualname__,
    ):
        raise PluginError(f"The {kind} name {name!r} belongs to {existing.source}; choose another.")
    table[kind, name] = entry


def register(name: str, cls: type) -> None:
    """Register a family, ranker, kernel or functional from a script or notebook.

    Parameters
    ----------
    name : str
        The name to use it by. One that another class holds raises `PluginError`.
    cls : type
        A subclass of one of the base classes, which decides its kind.

    Examples
    --------
    >>> import confsets as cs
    >>> class Total(cs.Ranker):
    ...     def scores(self, labels, candidate):
    ...         return (labels - candidate.prob).sum(axis=1) ** 2
    >>> cs.register("total", Total)
    >>> cs.ExactModel([0, 1, 0, 1], [1, 2, 3, 4], ranker="total").fit(rng=0).contains([9, 0])
    False
    """
    for kind, base in BASES.items():
        if isinstance(cls, type) and issubclass(cls, base):
            return _add(_table(), kind, name, Entry(cls, cls.__module__))
    raise PluginError(f"register takes a family, ranker, kernel or functional class; got {cls!r}.")


def plugins() -> pd.DataFrame:
    """A frame of all that is registered, with its `kind`, `name`, `source` and `description`.

    Examples
    --------
    >>> import confsets as cs
    >>> cs.plugins().query("name == 'knn'")[["kind", "source"]].values.tolist()
    [['ranker', 'confsets_resampling']]
    """
    rows = [
        (kind, name, entry.source, (entry.cls.__doc__ or "").strip().partition("\n")[0])
        for (kind, name), entry in sorted(_table().items())
    ]
    return pd.DataFrame(rows, columns=["kind", "name", "source", "description"])


_signature = cache(inspect.signature)  # it costs more than the rest of a small fit's set-up


def resolve(kind: str, base: Any, given: object, /, **options: Any) -> Any:
    """An instance of `base`, from a registered name and its options or from an instance."""
    if isinstance(given, base):
        if options:
            raise OptionError(f"Give {listed(options)} to the {kind} when you build it.")
        return given
    if not isinstance(given, str):
        raise OptionError(f"Expected the name or an instance of a suitable {kind}; got {given!r}.")
    cls = _find(kind, base, given)
    signature = _signature(cls)
    try:
        signature.bind(**options)
    except TypeError as error:
        known = list(signature.parameters)
        unknown = [option for option in options if option not in known]
        cause = f"no option {unknown[0]!r}.{nearest(unknown[0], known)}" if unknown else f"{error}."
        raise OptionError(
            f"The {kind} {given!r}: {cause} Its options are: {listed(known) or 'none'}."
        ) from None
    return cls(**options)


def _find(kind: str, base: type, name: str) -> type:
    """The subclass of `base` that is registered under `name`."""
    entry = _table().get((kind, name))
    if entry and issubclass(entry.cls, base):
        return entry.cls
    of_kind = {key[1]: entry.cls for key, entry in sorted(_table().items()) if key[0] == kind}
    suitable = {ours: cls for ours, cls in of_kind.items() if issubclass(cls, base)}
    for ours, cls in suitable.items():
        if name in vars(cls).get("known_as", ()):  # what other packages call it
            raise OptionError(f"Unknown {kind} {name!r}. Did you mean {ours!r}?")
    return suitable[choice(kind, name, suitable)]  # which raises, and lists the names


def name_of(instance: object) -> str:
    """The registered name of an instance's class, or else the class's own."""
    names = (name for (_, name), entry in _table().items() if entry.cls is type(instance))
    return next(names, type(instance).__name__)


def family(name: str, **options: Any) -> Any:
    """Build the `ParametricFamily` or `KernelFamily` registered as `name`, with its `options`.

    Examples
    --------
    >>> import confsets as cs
    >>> cs.family("probit").link(0.975).round(2).item()
    1.96
    """
    return resolve("family", Family, name, **options)


def ranker(name: str, **options: Any) -> Ranker:
    """Build the `Ranker` registered as `name`, with its `options`, as in `ranker("knn", k=10)`."""
    return cast(Ranker, resolve("ranker", Ranker, name, **options))


def kernel(name: str, **options: Any) -> Kernel:
    """Build the `Kernel` registered as `name`, with its `options`.

    Examples
    --------
    >>> import confsets as cs
    >>> cs.kernel("laplacian", bandwidth=2)([[0.0]], [[2.0]]).round(3)  # exp(-1)
    array([[0.368]])
    """
    return cast(Kernel, resolve("kernel", Kernel, name, **options))


def functional(name: str, **options: Any) -> Functional:
    """Build the `Functional` registered as `name`, with its `options`, for `conf_set`."""
    return cast(Functional, resolve("functional", Functional, name, **options))
