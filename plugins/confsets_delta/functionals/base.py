"""What the built-in functionals share: the choice of scale, and names for points."""

import numpy as np

from confsets.core.functional import Functional
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_delta.fitted.evaluator import read_which
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.linearisation import Scale


class OnScale(Functional):
    """A functional of the mean (`which="mean"`), or of f itself (`which="linear"`)."""

    def __init__(self, which: str = "mean") -> None:
        self.which = read_which(which)


def read_weights(given: object, count: int) -> Array:
    weights = np.array(given, dtype=float, ndmin=2)
    if weights.shape[1:] != (count,):
        raise OptionError(f"weights needs one column for each of the {count} points.")
    return weights


def shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def point_names(fit: FittedFunction, at: object) -> list[str]:
    """Each point's raw values, as text; numbered if that would not tell them apart."""
    design = fit.sample.design
    frame = design.frame(at)
    columns = [frame[name].tolist() for name in design.variables]
    names = [", ".join(map(shown, row)) for row in zip(*columns, strict=True)]
    return names if len(set(names)) == len(names) else [f"#{j}: {s}" for j, s in enumerate(names)]


def _root(squared: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(squared, 0)))


def _square(norm: Array) -> Array:
    return np.where(norm < 0, np.nan, norm**2)


def _root_slope(squared: Array) -> Array:
    return np.divide(0.5, _root(squared), out=np.zeros_like(squared), where=squared > 0)


# The delta method is applied to a norm's square; the bounds are clipped at 0 and rooted.
NORM = Scale(_root, _square, _root_slope, regular_at_zero=False)
