"""The law of binary responses within strata, given each stratum's total.

With log-odds η, cell c's events y_c among t_c trials have the probability

    Π C(t_c, y_c) exp(y_c η_c) / Z,   where the y_c of a stratum add up to its total.

Adding a constant α to a stratum's η changes nothing. With one at which independent trials would
give about that total, the chance that they give it exactly is a short Fourier sum.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_families.distributions import DEVIATIONS, EVENTS

# A Fourier term below this no longer counts, and nor do the later ones.
NEGLIGIBLE = 1e-17
MOST_SHIFTS = 200


@dataclass(frozen=True, eq=False)
class Strata:
    """Cells in the order of their strata. Stratum s runs from `ends[s]` to `ends[s + 1]`."""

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
        """With a cell for each trial."""
        ends = np.append(0, np.cumsum(self.sizes)).astype(np.intp)
        return Strata(ends, self.totals, np.ones(ends[-1]))

    def centred(self, X: Array) -> Array:
        """Columns less their means within the strata."""
        sums = np.add.reduceat(X * self.trials[:, None], self.ends[:-1])
        return np.asarray(X - (sums / self.sizes[:, None])[self.codes])

    def _shifted(self, log_odds: Array, every: bool) -> tuple[Array, Array]:
        shifted = np.array(log_odds, dtype=float, order="C")
        shifts = np.empty((len(shifted), len(self.totals)))
        _shift(shifted, self.ends, self.totals, self.trials, every, shifts)
        return shifted, shifts @ self.totals

    def moments(self, log_odds: Array) -> tuple[Array, Array]:
        """For (G, cells) log-odds: Σ log Z over the strata, and each cell's expected events."""
        means, shifts = self._shifted(log_odds, every=False)
        cumulants = np.zeros(len(means))
        _moments(means, self.ends, self.totals, self.trials, cumulants)
        return cumulants - shifts, means

    def draw(self, uniforms: Array, log_odds: Array) -> Array:
        """A set of events for each row of the uniforms, under one vector of log-odds."""
        shifted, events = self._shifted(log_odds[None], every=True)[0][0], np.empty(uniforms.shape)
        _draw(read_only(uniforms), shifted, self.ends, self.totals, self.trials, events)
        return events


@compiled
def _shift(
    index: Array, ends: Array, totals: Array, trials: Array, every: bool, shifts: Array
) -> None:
    """Add each stratum's α. Unless `every`, one with a single event just has its largest at 0."""
    for g in range(len(index)):
        eta = index[g]
        for s in range(len(totals)):
            top, bottom, size = -np.inf, np.inf, 0.0
            for c in range(ends[s], ends[s + 1]):
                top, bottom, size = max(top, eta[c]), min(bottom, eta[c]), size + trials[c]
            alpha = -top
            if every or totals[s] > 1:
                even = np.log(totals[s] / (size - totals[s]))
                low, high = even - top, even - bottom
                alpha = (low + high) / 2
                for _ in range(MOST_SHIFTS):  # Newton's method, within a bracket
                    excess, variance = -totals[s], 0.0
                    for c in range(ends[s], ends[s + 1]):
                        p = 1 / (1 + np.exp(-eta[c] - alpha))
                        excess += trials[c] * p
                        variance += trials[c] * p * (1 - p)
                    if not abs(excess) > (1 + np.sqrt(variance)) / 4:
                        break
                    low, high = (low, alpha) if excess > 0 else (alpha, high)
                    alpha -= excess / variance
                    alpha = alpha if low < alpha < high else (low + high) / 2
            shifts[g, s] = alpha
            for c in range(ends[s], ends[s + 1]):
                eta[c] += alpha


@compiled
def _moments(index: Array, ends: Array, totals: Array, trials: Array, cumulants: Array) -> None:
    """Replace the shifted log-odds by the expected events, and add up log Z."""
    sums, factors = np.empty(len(trials)), np.empty(len(trials), dtype=np.complex128)
    for g in range(len(index)):
        p = index[g]
        for s in range(len(totals)):
            first, last, size, variance = ends[s], ends[s + 1], 0.0, 0.0
            if totals[s] == 1:
                for c in range(first, last):
                    p[c] = trials[c] * np.exp(p[c])
                    size += p[c]
                for c in range(first, last):
                    p[c] /= size
                cumulants[g] += np.log(size)
                continue
            for c in range(first, last):
                small = np.exp(-abs(p[c]))
                cumulants[g] += trials[c] * (max(p[c], 0.0) + np.log1p(small))
                p[c], sums[c] = (1.0 if p[c] > 0 else small) / (1 + small), 1.0
                size += trials[c]
                variance += trials[c] * p[c] * (1 - p[c])
            # An odd count of frequencies avoids π, where a factor can vanish.
            count, chance = int(min(size + 1, DEVIATIONS * np.sqrt(variance) + EVENTS)) | 1, 1.0
            for j in range(1, count // 2 + 1):
                angle = 2 * np.pi * j / count
                turn, term = np.exp(1j * angle), 2 * np.exp(-1j * angle * totals[s])
                for c in range(first, last):
                    factors[c] = 1 - p[c] + p[c] * turn
                    term *= factors[c] if trials[c] == 1 else np.exp(trials[c] * np.log(factors[c]))
                if abs(term) < NEGLIGIBLE:
                    break
                chance += term.real
                term *= turn
                for c in range(first, last):
                    real, imag = factors[c].real, factors[c].imag
                    sums[c] += (term.real * real + term.imag * imag) / (real * real + imag * imag)
            cumulants[g] += np.log(chance / count)
            for c in range(first, last):
                p[c] = trials[c] * min(max(p[c] * sums[c] / chance, 0.0), 1.0)


@compiled
def _draw(
    uniforms: Array, index: Array, ends: Array, totals: Array, trials: Array, events: Array
) -> None:
    """Each cell's events in turn, given how many its stratum has left."""
    for s in range(len(totals)):
        first, cells, total = ends[s], ends[s + 1] - ends[s], int(totals[s])
        # The chance of y events in a cell, and of r in the cells from it on.
        own = np.zeros((cells, int(min(trials[first : first + cells].max(), total)) + 1))
        later = np.zeros((cells + 1, total + 1))
        later[cells, 0] = 1.0
        for c in range(cells - 1, -1, -1):
            eta, t = index[first + c], trials[first + c]
            none = math.lgamma(t + 1) - t * (max(eta, 0.0) + np.log1p(np.exp(-abs(eta))))
            for y in range(int(min(t, total)) + 1):
                own[c, y] = np.exp(none + y * eta - math.lgamma(y + 1) - math.lgamma(t - y + 1))
                for r in range(y, total + 1 if own[c, y] > 0 else 0):
                    later[c, r] += own[c, y] * later[c + 1, r - y]
        for g in range(len(uniforms)):
            left = total
            for c in range(cells):
                # From the most events down, so that a label is 1 where its uniform is small.
                y, rest = int(min(trials[first + c], left)), uniforms[g, first + c] * later[c, left]
                while y > 0:
                    rest -= own[c, y] * later[c + 1, left - y]
                    if rest < 0:
                        break
                    y -= 1
                events[g, first + c], left = y, left - y
