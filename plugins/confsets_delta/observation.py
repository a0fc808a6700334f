"""Intervals for a new observation.

A second fit gives the noise's size at each input. A law with the fitted mean and that variance,
widened by the mean's own, turns each row's response into a normal score. The sample's scores then
say at which two to cut, so the law need not be right: skew and heavy tails show in them.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import stats
lazy from scipy.special import ndtr, ndtri, stdtrit

from confsets.core.sample import Sample
from confsets.data.design import Coding
from confsets.data.source import Request, Source
from confsets.errors import OptionError
from confsets.toolkit import Array, one_thread
from confsets_delta.additive.fit import AdditiveFit
from confsets_delta.family import KernelFit
from confsets_delta.loss_fit import LossFit
from confsets_delta.losses.positive import Gamma
from confsets_delta.options import FitOptions
from confsets_delta.terms.formula import with_terms
from confsets_delta.terms.inputs import Inputs
from confsets_families.links import Log
from confsets_kernels.stationary import Gaussian

# The noise's size is fitted to at most this many rows, and to one input for each so many.
MOST_ROWS, ROWS_AN_INPUT, MOST_INPUTS, MOST_LEVELS = 20_000, 25, 10, 200
# A row that keeps less than this share of its noise in its residual is left out.
LEAST_FREE = 0.1
# Sizes are kept this share of their mean above 0, where a gamma fit needs them.
LEAST_SIZE = 0.01
# Scores are cut off here, where a probability would round to 0 or 1.
LARGEST_SCORE = 7.0


class Law(ABC):
    """A response's law given its mean and variance, between responses and normal scores."""

    @abstractmethod
    def scores(self, y: Array, mean: Array, variance: Array) -> Array: ...

    @abstractmethod
    def bounds(self, cuts: Array, mean: Array, variance: Array) -> Array:
        """For the scores at α/2, 1 - α/2 and 1 - α, the (q, 2) intervals."""


class Normal(Law):
    def scores(self, y: Array, mean: Array, variance: Array) -> Array:
        return np.asarray((y - mean) / np.sqrt(variance))

    def bounds(self, cuts: Array, mean: Array, variance: Array) -> Array:
        return np.asarray(mean[:, None] + np.sqrt(variance)[:, None] * cuts[:2])


class Positive(Law):
    """Negative binomial for counts, and gamma for amounts, with a mass at 0 if any are."""

    def __init__(self, y: Array) -> None:
        self.whole, self.zeros = not (y % 1).any(), not y.all()

    def _law(self, mean: Array, variance: Array) -> tuple[Any, Array | float]:
        events = mean**2 / variance
        if self.whole:
            excess = np.maximum(variance / mean - 1, np.finfo(float).eps ** 0.5)
            return stats.nbinom(mean / excess, 1 / (1 + excess)), 0.0
        if not self.zeros:
            return stats.gamma(events, scale=mean / events), 0.0
        # As for a Poisson number of exponential amounts.
        none = np.exp(-2 * events)
        mean, square = mean / (1 - none), (variance + mean**2) / (1 - none)
        return stats.gamma(mean**2 / (square - mean**2), scale=square / mean - mean), none

    def scores(self, y: Array, mean: Array, variance: Array) -> Array:
        law, none = self._law(mean, variance)
        upto = none + (1 - none) * law.cdf(y)
        below = law.cdf(y - 1) if self.whole else upto * (y > 0)
        # Ties are spread evenly over their probability.
        shares = np.random.default_rng(0).random(len(y))
        return np.asarray(
            ndtri(below + shares * (upto - below)).clip(-LARGEST_SCORE, LARGEST_SCORE)
        )

    def bounds(self, cuts: Array, mean: Array, variance: Array) -> Array:
        law, none = self._law(mean, variance)
        levels = ndtr(cuts.clip(-LARGEST_SCORE, LARGEST_SCORE))
        low, high, one_sided = (
            law.ppf(np.maximum((p - none) / (1 - none), 0)).clip(0) for p in levels
        )
        # Where nothing can fall below, the whole of α goes above.
        return np.column_stack([low, np.where(low > 0, high, one_sided)])


class NoiseSize:
    """The mean size of some residuals, as a smooth function of the fit and the inputs."""

    def __init__(self, sample: Sample, index: Array, sizes: Array) -> None:
        design, X = sample.design, sample.X
        levels = design.levels if isinstance(design, Inputs) else {}
        varying = [
            j for j, x in enumerate(X.T) if np.ptp(x) and len(levels.get(j, ())) <= MOST_LEVELS
        ]
        room = min(sample.nobs // ROWS_AN_INPUT, MOST_INPUTS)
        # The fit stands in for the inputs that there is no room for, and for their interactions.
        by_fit = np.ptp(index) > 0 and (len(varying) != 1 or sample.offset is not None)
        self.columns = varying if len(varying) + by_fit <= room else []
        self.factors = [j for j in self.columns if j in levels]
        terms = [f"{'re' if j in levels else 's'}(x{j})" for j in self.columns]
        terms += ["s(fit)"] * bool(by_fit and room)
        self.low, self.high = (np.append(f(X, axis=0), f(index)) for f in (np.min, np.max))
        self.unit, self.fit = float(np.average(sizes, weights=sample.masses)), None
        self.left_out = np.full(len(sizes), self.unit)
        if terms and self.unit:
            y = sizes / self.unit + LEAST_SIZE
            text, scope = with_terms("size ~ " + " + ".join(terms), {})
            source = Source.of_formula(text, self._table(X, index).assign(size=y), scope)
            read = source.read(Request(binary=False, coding=Coding(design=Inputs)))
            read = replace(read, weights=sample.weights, importance=sample.importance)
            self.fit = AdditiveFit(Gamma(), read, FitOptions(Gaussian(), time=False))
            fitted, leverages = self.fit.index(), self.fit.leverages().clip(max=1 - LEAST_FREE)
            self.left_out *= np.exp(
                fitted + (leverages / (1 - leverages) * (1 - y * np.exp(-fitted))).clip(-1, 1)
            )

    def _table(self, X: Array, index: Array) -> pd.DataFrame:
        """Beyond the data, the noise stays as it is at their edge."""
        inside = np.column_stack([X, index]).clip(self.low, self.high)
        columns = {f"x{j}": X[:, j] if j in self.factors else inside[:, j] for j in self.columns}
        return pd.DataFrame(columns | {"fit": inside[:, -1]})

    def __call__(self, X: Array, index: Array) -> Array:
        if self.fit is None:
            return np.full(len(X), self.unit)
        f = self.fit.function
        return self.unit * f.mean(f.rows.at(f.encode(self._table(X, index))).values(f.coef))


class Observations:
    """What a fit's rows say of the spread of a new one."""

    def __init__(self, fit: KernelFit) -> None:
        if not isinstance(fit, LossFit) or (
            fit.function.loss.binary and not fit.function.loss.linked
        ):
            raise OptionError(
                "observation=True needs a loss that fits a mean, a median or a quantile."
            )
        if fit.function.sample.response.counted:
            raise OptionError(
                "observation=True does not suit counts of successes: a new row's share depends on "
                "its number of trials. The mean is the chance that one trial succeeds."
            )
        self.loss = fit.function.loss
        if not self.loss.binary:
            with one_thread():
                self._learn(fit)

    def _shape(self, mean: Array, index: Array) -> Array:
        """The model's deviation of a response, up to a factor."""
        if not self.loss.linked:
            return np.ones(len(mean))
        return np.asarray(self.loss.mean(index, 1) / np.sqrt(self.loss.scoring(mean, index)[1]))

    def _learn(self, fit: LossFit) -> None:
        sample, index, free = fit.function.sample, fit.index(), 1 - fit.leverages()
        kept = np.flatnonzero(free >= min(LEAST_FREE, free.max()))
        if len(kept) > MOST_ROWS:
            kept = np.sort(np.random.default_rng(0).choice(kept, MOST_ROWS, replace=False))
        self.dof = max(float(sample.frequencies @ free), 1.0)
        sample, index, free = sample.take(kept), index[kept], free[kept].clip(LEAST_FREE)
        y, mean = sample.y, self.loss.mean(index)
        positive = isinstance(self.loss.link_function, Log) and y.min() >= 0
        self.law = Positive(y) if positive else Normal()
        shape = self._shape(mean, index)
        residuals = (y - mean) / shape / np.sqrt(free)
        # Absolute values are steadier, but the law of a count needs its variance itself.
        self.power = 2 if positive else 1
        self.size = NoiseSize(sample, index, abs(residuals) ** self.power)
        sizes = self.size.left_out ** (1 / self.power) + np.finfo(float).tiny ** 0.25
        self.shift, self.factor = 0.0, 1.0
        if not positive:  # a quantile's residuals are not centred
            self.shift = np.average(residuals / sizes, weights=sample.masses)
            self.factor = (
                np.average((residuals / sizes - self.shift) ** 2, weights=sample.masses) or 1.0
            )
        deviations = sizes * shape
        # Each row is judged as a new one would be, by the fit without it.
        step = (mean + self.shift * deviations - y) * (1 / free - 1)
        others = mean * np.exp((step / mean).clip(-1, 1)) if positive else mean + step
        scores = self.law.scores(
            y, others + self.shift * deviations, self.factor * deviations**2 / free
        )
        order = np.argsort(scores)
        masses, draws = sample.masses[order], sample.nobs
        self.scores = scores[order]
        # On average a new score falls below the i-th of n with probability i / (n + 1).
        self.levels = (np.cumsum(masses) - masses / 2) / masses.sum() * draws / (
            draws + 1
        ) + 0.5 / (draws + 1)

    def _cuts(self, alpha: float) -> Array:
        """Past the sample's extremes, its tails go on as Student's do."""
        levels = np.array([alpha / 2, 1 - alpha / 2, 1 - alpha])
        seen = levels.clip(self.levels[0], self.levels[-1])
        further = stdtrit(self.dof, levels) - stdtrit(self.dof, seen)
        return np.asarray(np.interp(seen, self.levels, self.scores) + further)

    def bounds(self, X: Array, mean: Array, errors: Array, alpha: float) -> Array:
        """The (q, 2) intervals, given the fitted means and their errors."""
        if self.loss.binary:
            return 1.0 * np.column_stack([1 - mean <= alpha, mean > alpha])
        index = self.loss.link(mean)
        deviations = self.size(X, index) ** (1 / self.power) * self._shape(mean, index)
        variance = self.factor * deviations**2 + errors**2
        return self.law.bounds(self._cuts(alpha), mean + self.shift * deviations, variance)
