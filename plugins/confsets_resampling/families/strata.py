"""The distribution of binary responses within strata, given each stratum's total."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_families.distributions import TAIL_MARGIN, TAIL_SDS

# Numerical: a Fourier term below this is lost to rounding, and so are the later ones.
NEGLIGIBLE_TERM = 1e-17
# Numerical: the most steps in the search for a stratum's intercept.
MAX_STEPS = 200


@dataclass(frozen=True, eq=False)
class Strata:
    r"""Cells in the order of their strata, and their distribution given the strata's totals.

    With log-odds η, the events y among the `trials` t of a stratum's cells have the probability

    .. math::

        P(y \mid T) = \frac1Z \prod_c \binom{t_c}{y_c} e^{y_c \eta_c}, \qquad \sum_c y_c = T.

    With one event, :math:`Z = \sum_c t_c e^{\eta_c}`. With more, Z follows from the probability
    that independent trials give the total T, which is found by Fourier inversion:

    .. math::

        Z = \prod_c (1 + e^{\eta_c})^{t_c} \cdot \frac1L \sum_{j=0}^{L-1} e^{-i\omega_j T}
        \prod_c (1 - p_c + p_c e^{i\omega_j})^{t_c}, \qquad \omega_j = 2\pi j / L

    Adding an intercept α to the stratum's η changes no probability, and multiplies Z by
    :math:`e^{\alpha T}`. With one at which the expected total is about T, some twenty terms of the
    sum are enough at any size.

    Attributes
    ----------
    ends : (S + 1,) array
        Stratum s has the cells from `ends[s]` up to `ends[s + 1]`.
    totals : (S,) array
        T for each stratum.
    trials : (cells,) array
    """

    ends: Array
    totals: Array
    trials: Array

    @cached_property
    def codes(self) -> Array:
        """Each cell's stratum."""
        return np.repeat(np.arange(len(self.totals)), np.diff(self.ends))

    @cached_property
    def sizes(self) -> Array:
        """Each stratum's trials."""
        return np.bincount(self.codes, self.trials)

    def expanded(self) -> Strata:
        """The same strata, with a cell for each trial."""
        ends = np.append(0, np.cumsum(self.sizes)).astype(np.intp)
        return Strata(ends, self.totals, np.ones(ends[-1]))

    def centred(self, X: Array) -> Array:
        """Columns less their means within the strata."""
        sums = np.add.reduceat(X * self.trials[:, None], self.ends[:-1])
        return np.asarray(X - (sums / self.sizes[:, None])[self.codes])

    def _with_intercepts(self, log_odds: Array, for_drawing: bool) -> tuple[Array, Array]:
        """η + α, and Σ αT over the strata."""
        shifted = np.array(log_odds, dtype=float, order="C")
        intercepts = np.empty((len(shifted), len(self.totals)))
        _add_intercepts(shifted, self.ends, self.totals, self.trials, for_drawing, intercepts)
        return shifted, intercepts @ self.totals

    def moments(self, log_odds: Array) -> tuple[Array, Array]:
        """For (G, cells) log-odds: Σ log Z over the strata, and each cell's expected events."""
        means, added = self._with_intercepts(log_odds, for_drawing=False)
        cumulants = np.zeros(len(means))
        _moments(means, self.ends, self.totals, self.trials, cumulants)
        return cumulants - added, means

    def draw(self, uniforms: Array, log_odds: Array) -> Array:
        """A set of events for each row of the uniforms, under one vector of log-odds."""
        shifted, _ = self._with_intercepts(log_odds[None], for_drawing=True)
        events = np.empty(uniforms.shape)
        _draw(read_only(uniforms), shifted[0], self.ends, self.totals, self.trials, events)
        return events


@compiled
def _add_intercepts(
    index: Array, ends: Array, totals: Array, trials: Array, for_drawing: bool, intercepts: Array
) -> None:
    """Add to each stratum an α at which the expected total is about the observed one.

    For the moments of a stratum with one event, it is enough to bring its largest η to 0.
    """
    for g in range(len(index)):
        eta = index[g]
        for s in range(len(totals)):
            largest, smallest = -np.inf, np.inf
            size = 0.0
            for c in range(ends[s], ends[s + 1]):
                largest = max(largest, eta[c])
                smallest = min(smallest, eta[c])
                size += trials[c]
            alpha = -largest
            if for_drawing or totals[s] > 1:
                pooled_log_odds = np.log(totals[s] / (size - totals[s]))
                low, high = pooled_log_odds - largest, pooled_log_odds - smallest
                alpha = (low + high) / 2
                for _ in range(MAX_STEPS):  # Newton's method, within a bracket
                    excess, variance = -totals[s], 0.0
                    for c in range(ends[s], ends[s + 1]):
                        p = 1 / (1 + np.exp(-eta[c] - alpha))
                        excess += trials[c] * p
                        variance += trials[c] * p * (1 - p)
                    # A quarter of an event and of a standard deviation is near enough.
                    if not abs(excess) > (1 + np.sqrt(variance)) / 4:
                        break
                    low, high = (low, alpha) if excess > 0 else (alpha, high)
                    alpha -= excess / variance
                    alpha = alpha if low < alpha < high else (low + high) / 2
            intercepts[g, s] = alpha
            for c in range(ends[s], ends[s + 1]):
                eta[c] += alpha


@compiled
def _moments(index: Array, ends: Array, totals: Array, trials: Array, cumulants: Array) -> None:  # noqa: C901
    """Replace the shifted log-odds by the expected events, and add log Z to `cumulants`.

    A cell's expectation is t p P(total = T | one of its trials is an event) / P(total = T). Those
    two probabilities, times L, are `given_event` and `total_probability`.
    """
    given_event = np.empty(len(trials))
    factors = np.empty(len(trials), dtype=np.complex128)
    for g in range(len(index)):
        p = index[g]
        for s in range(len(totals)):
            start, stop = ends[s], ends[s + 1]
            if totals[s] == 1:
                normaliser = 0.0
                for c in range(start, stop):
                    p[c] = trials[c] * np.exp(p[c])
                    normaliser += p[c]
                for c in range(start, stop):
                    p[c] /= normaliser
                cumulants[g] += np.log(normaliser)
                continue

            size = variance = 0.0
            for c in range(start, stop):
                smaller_odds = np.exp(-abs(p[c]))
                cumulants[g] += trials[c] * (max(p[c], 0.0) + np.log1p(smaller_odds))
                p[c] = (1.0 if p[c] > 0 else smaller_odds) / (1 + smaller_odds)
                given_event[c] = 1.0
                size += trials[c]
                variance += trials[c] * p[c] * (1 - p[c])
            # L is made odd, which avoids the frequency π, where a factor can vanish.
            n_frequencies = int(min(size + 1, TAIL_SDS * np.sqrt(variance) + TAIL_MARGIN)) | 1
            total_probability = 1.0
            for j in range(1, n_frequencies // 2 + 1):
                omega = 2 * np.pi * j / n_frequencies
                phase = np.exp(1j * omega)
                term = 2 * np.exp(-1j * omega * totals[s])  # doubled for its conjugate
                for c in range(start, stop):
                    factors[c] = 1 - p[c] + p[c] * phase
                    term *= factors[c] if trials[c] == 1 else np.exp(trials[c] * np.log(factors[c]))
                if abs(term) < NEGLIGIBLE_TERM:
                    break
                total_probability += term.real
                term *= phase
                for c in range(start, stop):  # the real part of term / factors[c]
                    re, im = factors[c].real, factors[c].imag
                    given_event[c] += (term.real * re + term.imag * im) / (re * re + im * im)
            cumulants[g] += np.log(total_probability / n_frequencies)
            for c in range(start, stop):
                p[c] = trials[c] * min(max(p[c] * given_event[c] / total_probability, 0.0), 1.0)


@compiled
def _draw(
    uniforms: Array, index: Array, ends: Array, totals: Array, trials: Array, events: Array
) -> None:
    """Draw each cell's events in turn, given how many its stratum has left."""
    for s in range(len(totals)):
        start, n_cells = ends[s], ends[s + 1] - ends[s]
        total = int(totals[s])
        # For independent trials: the probability of y events in cell c, and of r from c onwards.
        in_cell = np.zeros((n_cells, int(min(trials[start : start + n_cells].max(), total)) + 1))
        onwards = np.zeros((n_cells + 1, total + 1))
        onwards[n_cells, 0] = 1.0
        for c in range(n_cells - 1, -1, -1):
            eta, t = index[start + c], trials[start + c]
            common = math.lgamma(t + 1) - t * (max(eta, 0.0) + np.log1p(np.exp(-abs(eta))))
            for y in range(int(min(t, total)) + 1):
                mass = np.exp(common + y * eta - math.lgamma(y + 1) - math.lgamma(t - y + 1))
                in_cell[c, y] = mass
                if mass > 0:
                    for r in range(y, total + 1):
                        onwards[c, r] += mass * onwards[c + 1, r - y]
        for g in range(len(uniforms)):
            left = total
            for c in range(n_cells):
                # From the most events down, so that a label is 1 where its uniform is small.
                y = int(min(trials[start + c], left))
                remainder = uniforms[g, start + c] * onwards[c, left]
                while y > 0:
                    remainder -= in_cell[c, y] * onwards[c + 1, left - y]
                    if remainder < 0:
                        break
                    y -= 1
                events[g, start + c] = y
                left -= y
