"""What the functionals share: the choice of scale, and weighted sums of the fit's values."""

import numpy as np

import confsets as cs
from confsets.toolkit import Array, choice
from confsets_delta.function import Expansion

# Past this many values, only the variances of the unseen part are kept.
MOST_JOINT = 1000


class OnScale(cs.Functional):
    """A functional of the mean (`which="mean"`), or of f itself (`which="linear"`)."""

    def __init__(self, which: str = "mean") -> None:
        self.which = choice("value of which", which, ["mean", "linear"])

    def linked(self, fit: Expansion) -> bool:
        return self.which == "mean" and fit.loss.linked

    def mean(self, fit: Expansion, index: Array, order: int = 0) -> Array:
        if self.linked(fit):
            return fit.mean(index, order)
        return index if order == 0 else np.broadcast_to(float(order == 1), index.shape)

    def weighted_sum(self, fit: Expansion, X: Array, weights: Array) -> tuple[Array, Array, Array]:
        """`weights @ mean(X)`, its derivative, and the weights that this puts on f at X."""
        features = fit.features(X)
        index = features @ fit.coef
        on_f = weights * self.mean(fit, index, 1)
        return weights @ self.mean(fit, index), on_f @ features, on_f


def unseen_sum(fit: Expansion, X: Array, on_f: Array) -> Array | None:
    """The unseen covariance of `on_f @ f(X)`."""
    return on_f @ fit.unseen(X, X) @ on_f.T if fit.has_prior else None


def unseen_differences(fit: Expansion, ends: list[tuple[Array, Array]]) -> Array:
    """The unseen covariance of Σ weight · f(points) over `ends`, each a (k, d) and a (k,) array."""
    if len(ends[0][0]) <= MOST_JOINT:
        return np.asarray(sum(np.outer(a, b) * fit.unseen(A, B) for A, a in ends for B, b in ends))
    parts = [slice(start, start + 100) for start in range(0, len(ends[0][0]), 100)]
    return np.concatenate(
        [
            unseen_differences(fit, [(A[part], a[part]) for A, a in ends]).diagonal()
            for part in parts
        ]
    )


def read_weights(given: object, count: int) -> Array:
    weights = np.array(given, dtype=float, ndmin=2)
    if weights.shape[1:] != (count,):
        raise cs.OptionError(f"weights needs one column for each of the {count} points.")
    return weights


def point_names(fit: cs.FittedFunction, at: object) -> list[str]:
    """Each point's raw values, as text; numbered if that would not tell them apart."""
    design = fit.sample.design
    frame = design.frame(at)
    columns = [frame[name].tolist() for name in design.variables]
    names = [
        ", ".join(f"{value:.6g}" if isinstance(value, float) else str(value) for value in row)
        for row in zip(*columns, strict=True)
    ]
    return names if len(set(names)) == len(names) else [f"#{j}: {s}" for j, s in enumerate(names)]


def _root(squared: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(squared, 0)))


def _square(norm: Array) -> Array:
    return np.where(norm < 0, np.nan, norm**2)


def _root_slope(squared: Array) -> Array:
    return np.divide(0.5, _root(squared), out=np.zeros_like(squared), where=squared > 0)


# The delta method is applied to a norm's square; the bounds are clipped at 0 and rooted.
NORM = cs.Scale(_root, _square, _root_slope, regular_at_zero=False)
