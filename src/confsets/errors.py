"""Our exceptions and warnings."""

from collections.abc import Iterable
from difflib import get_close_matches


class ConfsetsError(Exception):
    """Base of every error that confsets raises on purpose."""


class DataError(ConfsetsError, ValueError):
    """The data are ambiguous or unusable. The message names the column and the remedy."""


class OptionError(ConfsetsError, ValueError):
    """A name or an option is unknown, or its value is impossible."""


class LimitError(ConfsetsError, ValueError):
    """The work asked for is past a documented limit."""


class PluginError(ConfsetsError, ValueError):
    """A family, ranker, kernel or functional broke its contract."""


class ConvergenceError(ConfsetsError, RuntimeError):
    """A solver found no optimum, so there are no intervals to give."""


class PluginWarning(UserWarning):
    """An installed plugin, or a part of it, was left out."""


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first `most` of `values`, quoted and joined for a message."""
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to a wrong one, or nothing."""
    by_lower = {option.strip().lower(): option for option in known}
    matches = get_close_matches(str(name).strip().lower(), by_lower, n=1)
    return f" Did you mean {by_lower[matches[0]]!r}?" if matches else ""


def choice(option: str, value: object, known: Iterable[str]) -> str:
    """Return `value` if it is a `known` name, or raise an `OptionError` that names `option`."""
    names = list(known)
    if isinstance(value, str) and value in names:
        return value
    raise OptionError(
        f"Unknown {option} {value!r}.{nearest(value, names)} Choose from {listed(names, 20)}."
    )
