"""The fit and its slopes at given points."""

from typing import Any

import numpy as np
lazy from scipy.sparse import eye_array

from confsets.errors import OptionError, choice
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import OnScale, point_names, read_weights
from confsets_delta.linearisation import Linearisation


class Values(OnScale):
    """The fit at the points `at`."""

    def __init__(self, at: Any, which: str = "mean") -> None:
        super().__init__(which)
        self.at = at

    def linearise(self, fit: FittedFunction) -> Linearisation:
        points = fit.encode(self.at)
        names = [f"f({point})" for point in point_names(fit, self.at)]
        return fit.weighted_sum(points, names=names, which=self.which)


class Gradient(OnScale):
    """The slopes at the points `at`, along each numeric input or only the one named `along`."""

    def __init__(self, at: Any, along: str | None = None, which: str = "mean") -> None:
        super().__init__(which)
        self.at, self.along = at, along

    def linearise(self, fit: FittedFunction) -> Linearisation:
        inputs = {t.name: t.columns[0] for t in fit.sample.design.terms if not t.categorical}
        if not inputs:
            raise OptionError("A gradient needs a numeric input; use a contrast for levels.")
        if self.along is not None:
            inputs = {self.along: inputs[choice("numeric input", self.along, inputs)]}
        X = fit.encode(self.at)
        # Each value is one slope: that at a point, along a column.
        slopes = np.arange(X.size).reshape(X.shape)[:, list(inputs.values())].ravel()
        weights = eye_array(X.size, format="csr")[slopes]
        names = [f"df/d{name}({point})" for point in point_names(fit, self.at) for name in inputs]
        return fit.weighted_sum(X, slopes=weights, names=names, which=self.which)


class Contrast(OnScale):
    """f(at) - f(baseline), or the combinations `weights @ f(at)`.

    `baseline` is one point, or one for each of `at`. With neither option, it is the first of `at`.
    """

    def __init__(
        self, at: Any, baseline: Any = None, weights: Any = None, which: str = "mean"
    ) -> None:
        super().__init__(which)
        if baseline is not None and weights is not None:
            raise OptionError("Give a contrast a baseline or weights, not both.")
        self.at, self.baseline, self.weights = at, baseline, weights

    def linearise(self, fit: FittedFunction) -> Linearisation:
        X, points = fit.encode(self.at), point_names(fit, self.at)
        if self.weights is not None:
            weights = read_weights(self.weights, len(X))
            names = [f"contrast {j + 1}" for j in range(len(weights))]
        else:
            if self.baseline is None:
                base, X = X[:1], X[1:]
                origins, points = points[:1], points[1:]
            else:
                base, origins = fit.encode(self.baseline), point_names(fit, self.baseline)
            if not len(X) or len(base) not in (1, len(X)):
                raise OptionError("A contrast needs one baseline, or one for each point of at.")
            pairs = np.arange(len(X)) % len(base)
            weights = np.hstack([np.eye(len(X)), -np.eye(len(base))[pairs]])
            names = [
                f"f({point}) - f({origins[j]})" for point, j in zip(points, pairs, strict=True)
            ]
            X = np.vstack([X, base])
        return fit.weighted_sum(X, weights, names=names, which=self.which)
