"""The fit and its slopes at given points."""

from functools import partial
from typing import Any

import numpy as np

import confsets as cs
from confsets.toolkit import choice
from confsets_delta.function import expansion
from confsets_delta.functionals.base import (
    OnScale,
    point_names,
    read_weights,
    unseen_differences,
    unseen_sum,
)


class Values(OnScale):
    """The fit at the points `at`."""

    def __init__(self, at: Any, which: str = "mean") -> None:
        super().__init__(which)
        self.at = at

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        X = fit.encode(self.at)
        derivative = fit.features(X)
        value, scale = derivative @ fit.coef, None
        if self.linked(fit) and fit.plain:
            value, derivative = fit.mean(value), fit.mean(value, 1)[:, None] * derivative
        elif self.linked(fit):
            # The estimate is nearer normal before the link, and its bounds stay in range after it.
            scale = cs.Scale(fit.loss.mean, fit.loss.link, partial(fit.loss.mean, order=1))
        unseen = unseen_differences(fit, [(X, np.ones(len(X)))]) if fit.has_prior else None
        names = [f"f({point})" for point in point_names(fit, self.at)]
        return cs.Linearisation(value, derivative, names, unseen, scale=scale, points=X)


class Gradient(OnScale):
    """The slopes at the points `at`, along each numeric input or only the one named `along`."""

    def __init__(self, at: Any, along: str | None = None, which: str = "mean") -> None:
        super().__init__(which)
        self.at, self.along = at, along

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        inputs = {t.name: t.columns[0] for t in fit.sample.design.terms if not t.categorical}
        if not inputs:
            raise cs.OptionError("A gradient needs a numeric input; use a contrast for levels.")
        if self.along is not None:
            inputs = {self.along: inputs[choice("numeric input", self.along, inputs)]}
        columns = list(inputs.values())
        X = fit.encode(self.at)
        features, slopes = fit.features(X), fit.feature_slopes(X)[:, columns]
        rise, bend = (self.mean(fit, features @ fit.coef, order)[:, None] for order in (1, 2))
        steepness = slopes @ fit.coef
        derivative = rise[:, :, None] * slopes + (bend * steepness)[:, :, None] * features[:, None]
        unseen = None
        if fit.has_prior:
            sizes = fit.steps(X)[:, columns]
            steps = sizes[:, :, None] * np.eye(X.shape[1])[columns]
            level, across = bend * steepness / 2, rise / (2 * sizes)
            ends = [
                (
                    (X[:, None] + sign * steps).reshape(-1, X.shape[1]),
                    (level + sign * across).ravel(),
                )
                for sign in (1, -1)
            ]
            unseen = unseen_differences(fit, ends)
        names = [f"df/d{name}({point})" for point in point_names(fit, self.at) for name in inputs]
        value, derivative = (rise * steepness).ravel(), derivative.reshape(len(names), -1)
        return cs.Linearisation(value, derivative, names, unseen, points=X)


class Contrast(OnScale):
    """f(at) - f(baseline), or the combinations `weights @ f(at)`.

    `baseline` is one point, or one for each of `at`. With neither option, it is the first of `at`.
    """

    def __init__(
        self, at: Any, baseline: Any = None, weights: Any = None, which: str = "mean"
    ) -> None:
        super().__init__(which)
        if baseline is not None and weights is not None:
            raise cs.OptionError("Give a contrast a baseline or weights, not both.")
        self.at, self.baseline, self.weights = at, baseline, weights

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        X, points = fit.encode(self.at), point_names(fit, self.at)
        if self.weights is not None:
            weights = read_weights(self.weights, len(X))
            names = [f"contrast {j + 1}" for j in range(len(weights))]
        else:
            if self.baseline is None:
                base, origins, X, points = X[:1], points[:1], X[1:], points[1:]
            else:
                base, origins = fit.encode(self.baseline), point_names(fit, self.baseline)
            if not len(X) or len(base) not in (1, len(X)):
                raise cs.OptionError("A contrast needs one baseline, or one for each point of at.")
            pairs = np.arange(len(X)) % len(base)
            weights = np.hstack([np.eye(len(X)), -np.eye(len(base))[pairs]])
            names = [
                f"f({point}) - f({origins[j]})" for point, j in zip(points, pairs, strict=True)
            ]
            X = np.vstack([X, base])
        value, derivative, on_f = self.weighted_sum(fit, X, weights)
        return cs.Linearisation(value, derivative, names, unseen_sum(fit, X, on_f), points=X)
