"""Intervals for a new observation.

A second fit gives the noise's size at each input. A distribution with the fitted mean and that
variance, widened by the mean's own, turns each row's response into a normal score. The interval
lies between sample quantiles of those scores, so it follows skew and heavy tails even if the
distribution is wrong.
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

# The constants of this module are judgements, checked by kernel_noise.py and kernel_real_tables.py.
# The noise's size is fitted to at most this many rows.
MAX_ROWS = 20_000
# That fit has one input for each so many rows, up to so many, and no factor with more levels.
ROWS_PER_INPUT = 25
MAX_INPUTS = 10
MAX_LEVELS = 200
# A row that keeps less than this share of its noise in its residual is left out.
MIN_RESIDUAL_SHARE = 0.1
# Sizes are kept this share of their mean above 0, where a gamma fit needs them.
MIN_SIZE = 0.01
# Scores are cut off here, where a probability would round to 0 or 1.
MAX_SCORE = 7.0
# Added to a standard deviation, so that its fourth power does not underflow.
MIN_DEVIATION = np.finfo(float).tiny ** 0.25


class ResponseDistribution(ABC):
    """Maps responses to normal scores and back, given their means and variances."""

    @abstractmethod
    def scores(self, y: Array, mean: Array, variance: Array) -> Array: ...

    @abstractmethod
    def bounds(self, quantiles: Array, mean: Array, variance: Array) -> Array:
        """For the scores at α/2, 1 - α/2 and 1 - α, the (q, 2) intervals."""


class Normal(ResponseDistribution):
    def scores(self, y: Array, mean: Array, variance: Array) -> Array:
        return np.asarray((y - mean) / np.sqrt(variance))

    def bounds(self, quantiles: Array, mean: Array, variance: Array) -> Array:
        return np.asarray(mean[:, None] + np.sqrt(variance)[:, None] * quantiles[:2])


class Positive(ResponseDistribution):
    """Negative binomial for counts, and gamma for amounts, with a mass at 0 if any are."""

    def __init__(self, y: Array) -> None:
        self.whole = not (y % 1).any()
        self.zeros = not y.all()

    def _distribution(self, mean: Array, variance: Array) -> tuple[Any, Array | float]:
        events = mean**2 / variance
        if self.whole:
            excess = np.maximum(variance / mean - 1, np.finfo(float).eps ** 0.5)
            return stats.nbinom(mean / excess, 1 / (1 + excess)), 0.0
        if not self.zeros:
            return stats.gamma(events, scale=mean / events), 0.0
        # As for a Poisson number of exponential amounts.
        zero_mass = np.exp(-2 * events)
        mean, square = mean / (1 - zero_mass), (variance + mean**2) / (1 - zero_mass)
        return stats.gamma(mean**2 / (square - mean**2), scale=square / mean - mean), zero_mass

    def scores(self, y: Array, mean: Array, variance: Array) -> Array:
        distribution, zero_mass = self._distribution(mean, variance)
        upto = zero_mass + (1 - zero_mass) * distribution.cdf(y)
        below = distribution.cdf(y - 1) if self.whole else upto * (y > 0)
        # Ties are spread evenly over their probability.
        shares = np.random.default_rng(0).random(len(y))
        return np.asarray(ndtri(below + shares * (upto - below)).clip(-MAX_SCORE, MAX_SCORE))

    def bounds(self, quantiles: Array, mean: Array, variance: Array) -> Array:
        distribution, zero_mass = self._distribution(mean, variance)
        levels = ndtr(quantiles.clip(-MAX_SCORE, MAX_SCORE))
        low, high, one_sided = (
            distribution.ppf(np.maximum((p - zero_mass) / (1 - zero_mass), 0)).clip(0)
            for p in levels
        )
        # Where nothing can fall below, the whole of α goes above.
        return np.column_stack([low, np.where(low > 0, high, one_sided)])


class NoiseSize:
    """The mean size of some residuals, as a smooth function of the fit and the inputs."""

    def __init__(self, sample: Sample, index: Array, sizes: Array) -> None:
        design, X = sample.design, sample.X
        levels = design.levels if isinstance(design, Inputs) else {}
        varying = [
            j for j, x in enumerate(X.T) if np.ptp(x) and len(levels.get(j, ())) <= MAX_LEVELS
        ]
        room = min(sample.nobs // ROWS_PER_INPUT, MAX_INPUTS)
        # The fit stands in for the inputs that there is no room for, and for their interactions.
        by_fit = np.ptp(index) > 0 and (len(varying) != 1 or sample.offset is not None)
        self.columns = varying if len(varying) + by_fit <= room else []
        self.factors = [j for j in self.columns if j in levels]
        terms = [f"{'re' if j in levels else 's'}(x{j})" for j in self.columns]
        if by_fit and room:
            terms.append("s(fit)")
        self.low = np.append(X.min(axis=0), index.min())
        self.high = np.append(X.max(axis=0), index.max())
        self.unit = float(np.average(sizes, weights=sample.masses))
        self.leave_one_out = np.full(len(sizes), self.unit)
        self.fit: AdditiveFit | None = None
        if terms and self.unit:
            self._fit_sizes(terms, sample, index, sizes / self.unit + MIN_SIZE)

    def _fit_sizes(self, terms: list[str], sample: Sample, index: Array, y: Array) -> None:
        """The gamma fit, and one Newton step from it to each row's fit without that row."""
        text, scope = with_terms("size ~ " + " + ".join(terms), {})
        source = Source.of_formula(text, self._table(sample.X, index).assign(size=y), scope)
        read = source.read(Request(binary=False, coding=Coding(design=Inputs)))
        read = replace(read, weights=sample.weights, importance=sample.importance)
        self.fit = AdditiveFit(Gamma(), read, FitOptions(Gaussian(), time=False))
        fitted = self.fit.index()
        leverages = self.fit.leverages().clip(max=1 - MIN_RESIDUAL_SHARE)
        step = leverages / (1 - leverages) * (1 - y * np.exp(-fitted))
        self.leave_one_out *= np.exp(fitted + step.clip(-1, 1))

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
    r"""Prediction intervals, from the quantiles of the rows' leave-one-out normal scores.

    .. math::

        z_i = \Phi^{-1}\{F_{-i}(y_i)\}, \qquad
        \bigl[F^{-1}\{\Phi(z_{(\alpha/2)})\},\ F^{-1}\{\Phi(z_{(1 - \alpha/2)})\}\bigr]

    Φ is the normal distribution function. F is a `Normal` or `Positive` distribution with the
    fitted mean, and with the variance from `NoiseSize` plus the mean's own.
    """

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

    def _model_deviation(self, mean: Array, index: Array) -> Array:
        """The model's deviation of a response, up to a factor."""
        if not self.loss.linked:
            return np.ones(len(mean))
        return np.asarray(self.loss.mean(index, 1) / np.sqrt(self.loss.scoring(mean, index)[1]))

    def _learn(self, fit: LossFit) -> None:
        sample = fit.function.sample
        index = fit.index()
        residual_share = 1 - fit.leverages()
        kept = np.flatnonzero(residual_share >= min(MIN_RESIDUAL_SHARE, residual_share.max()))
        if len(kept) > MAX_ROWS:
            kept = np.sort(np.random.default_rng(0).choice(kept, MAX_ROWS, replace=False))
        self.dof = max(float(sample.frequencies @ residual_share), 1.0)
        sample = sample.take(kept)
        index = index[kept]
        residual_share = residual_share[kept].clip(MIN_RESIDUAL_SHARE)
        y = sample.y
        mean = self.loss.mean(index)
        positive = isinstance(self.loss.link_function, Log) and y.min() >= 0
        self.distribution = Positive(y) if positive else Normal()
        shape = self._model_deviation(mean, index)
        residuals = (y - mean) / shape / np.sqrt(residual_share)
        # Absolute values are steadier, but the distribution of a count needs its variance itself.
        self.power = 2 if positive else 1
        self.size = NoiseSize(sample, index, abs(residuals) ** self.power)
        sizes = self.size.leave_one_out ** (1 / self.power) + MIN_DEVIATION
        self.shift = 0.0
        self.factor = 1.0
        if not positive:  # a quantile's residuals are not centred
            self.shift = np.average(residuals / sizes, weights=sample.masses)
            self.factor = (
                np.average((residuals / sizes - self.shift) ** 2, weights=sample.masses) or 1.0
            )
        deviations = sizes * shape
        # Each row is judged as a new one would be, by the fit without it.
        step = (mean + self.shift * deviations - y) * (1 / residual_share - 1)
        others = mean * np.exp((step / mean).clip(-1, 1)) if positive else mean + step
        scores = self.distribution.scores(
            y, others + self.shift * deviations, self.factor * deviations**2 / residual_share
        )
        order = np.argsort(scores)
        self.scores = scores[order]
        self.levels = _plotting_positions(sample.masses[order], sample.nobs)

    def _score_quantiles(self, alpha: float) -> Array:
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
        deviations = self.size(X, index) ** (1 / self.power) * self._model_deviation(mean, index)
        variance = self.factor * deviations**2 + errors**2
        return self.distribution.bounds(
            self._score_quantiles(alpha), mean + self.shift * deviations, variance
        )


def _plotting_positions(masses: Array, n: int) -> Array:
    """i / (n + 1), the mean chance that a new score falls below the i-th of n, with weights."""
    midpoints = (np.cumsum(masses) - masses / 2) / masses.sum()
    return np.asarray(midpoints * n / (n + 1) + 0.5 / (n + 1))
