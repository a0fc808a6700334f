"""Tunes a sum of terms: replace the loss by a quadratic, choose the ridges by REML, and repeat."""

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import ConvergenceError
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.additive.least_squares import LeastSquares
from confsets_delta.additive.pseudo_events import PseudoEvents
from confsets_delta.loss import LossFunction
from confsets_delta.noise.design_effect import design_effect, free_shares
from confsets_delta.smoothing.working import quadratic
from confsets_delta.terms.blocks import Linear, Smooth
from confsets_delta.terms.irregular import Far
from confsets_delta.terms.rows import TermRows
from confsets_families.links import Log

MOST_ROUNDS, MOST_ROBUST_ROUNDS, MOST_BLUNTINGS = 25, 5, 8
# The rounds end when one moves the fit by this many squared standard errors, and the linear index
# of no row by this much.
SETTLED, SETTLED_INDEX = 1.0, 0.5
# Newton's method has converged by this round, unless some coefficient is running off. Such a one
# moves by about 1 a round, of which an aliased column may take a part.
PATIENCE, RUNNING = 6, 0.2
# A round that moves some index this far is checked against the loss itself.
LONG_STEP = 6.0
# A quadratic loss is tuned again if the logarithm of its design effect has moved this far.
SETTLED_EFFECT = 0.2


class Tuning(LeastSquares):
    """The state of the rounds. `settle` takes it to the optimum for some blocks.

    `fitted` is the last round's fit at the rows, with the offset.
    """

    _left_out: Array

    def __init__(self, loss: LossFunction, sample: Sample, weights: Array) -> None:
        self.offset = 0.0 if sample.offset is None else sample.offset
        super().__init__(loss.adapted(sample.y - self.offset, weights), sample, weights)
        self.fitted = self.loss.start(sample.y, weights)
        self.coef: Array | None = None
        self.events = PseudoEvents(sample, loss.binary, sample.y)

    def _quadratic(self) -> None:
        loss, y, weights = self.loss, self.events.y, self.weights
        if loss.quadratic:
            self.curvature, response = quadratic(loss, y, weights, self.fitted)[0], y
        elif loss.exponential_family:
            self.curvature = self.response = np.empty(0)  # room for the next
            self.curvature, response = quadratic(loss, y, weights, self.fitted)
        elif self.coef is not None:
            self.curvature, apart = quadratic(loss, y, weights, self._left_out)
            # A fit that puts many rows on the corner would seem to leave no noise.
            self.least_noise = float(self.curvature @ (apart - self._left_out) ** 2 / weights.sum())
            if loss.binary:  # as would separated labels; a wrong one has a slope of about 1
                self.least_noise += 1 / float(self.curvature.sum())
            response = self.fitted - weights * loss.derivatives(y, self.fitted)[0] / self.curvature
        else:  # begin with least squares on the rough values
            middle = np.full(len(y), solver.middle(loss, y, weights))
            self.curvature, response = quadratic(loss, y, weights, middle)[0], self.fitted
        self.response = response if self.sample.offset is None else response - self.offset

    def residuals(self) -> Array:
        """Those of the last round's least-squares problem."""
        found: Array = self.response - self.fitted
        return found if self.sample.offset is None else found + self.offset

    def problem(self) -> solver.Problem:
        return solver.Problem(self.loss, self.rows, self.events.y, self.weights, self.sample.offset)

    def solved(self, ridge: float, tolerance: float) -> solver.Solution:
        """The loss's own optimum, from the present coefficients."""
        for _ in range(MOST_BLUNTINGS):
            try:
                return solver.solve(self.problem(), ridge, self.coef, tolerance)
            except ConvergenceError:
                if (blunter := self.loss.blunter()) is None:
                    raise
                self.loss = blunter
        raise solver.stuck(self.loss)

    def settle(self, rows: TermRows) -> None:
        self.rows, previous, patience = rows, None, PATIENCE
        for done in range(MOST_ROUNDS if self.loss.exponential_family else MOST_ROBUST_ROUNDS):
            if self.coef is None or not self.loss.quadratic:
                self._quadratic()
            self.coef = self.round()
            if self.loss.quadratic:
                self.fitted = self.problem().fitted(self.coef)
                if self.edf and done < MOST_ROBUST_ROUNDS and self._measure_noise():
                    continue
                return
            before = self.fitted
            self._step(previous)
            if self.loss.exponential_family and not self.loss.exact_variance:
                self._measure_noise()
            farthest, change = _moved(before, self.fitted, self.curvature)
            del before
            still = farthest < SETTLED_INDEX or not self.loss.exponential_family
            if still and change < SETTLED * self.noise and done:
                return
            if not still and done >= patience and previous is not None:
                self._hold_back(np.abs(self.coef - previous) > RUNNING)
                patience = done + PATIENCE
            previous = self.coef

    def _step(self, previous: Array | None) -> None:
        """Take the round's coefficients, or the loss's own optimum where they are not near it."""
        assert self.coef is not None
        problem, before, self.rows.penalty = self.problem(), self.fitted, self.ridge
        with np.errstate(over="ignore"):
            self.fitted = problem.fitted(self.coef)
            overshot = _moved(before, self.fitted, self.curvature)[0] > LONG_STEP and (
                previous is None
                or not problem.total(self.fitted) + self.ridge @ self.coef**2 / 2
                <= problem.total(before) + self.ridge @ previous**2 / 2
            )
        if not self.loss.exponential_family:
            found = self.solved(1.0, 0.1)
            self.coef, self.fitted = found.coef, found.fitted
            # Residuals pile up on a loss's corner, and it would sharpen on them round after round.
            reach = self.reach
            free = free_shares(reach * self.curvature / self.sample.frequencies)
            self._left_out = (
                self.fitted + found.first * reach * self.weights / self.sample.frequencies / free
            )
            self.loss = self.loss.adapted(self.sample.y - self._left_out, self.weights)
        elif overshot:
            found = solver.solve(problem, 1.0, previous, 1.0)
            self.coef, self.fitted = found.coef, found.fitted

    def _hold_back(self, moving: Array) -> None:
        curves = [span for block, span in self.tuned.items() if isinstance(block, Smooth)]
        if self.loss.binary and not self.events.rate and any(moving[span].any() for span in curves):
            self._add_pseudo_events()
            if self.events.rate:
                return
        for block, span in zip(self.rows.blocks, self.rows.spans, strict=True):
            free = isinstance(block, Linear | Far) and block.columns and not block.penalised
            if free and moving[span].any():
                self.running[block] = moving[span] | self.running.get(block, False)

    def _measure_noise(self) -> bool:
        """Set the loss's shape and the design effect, and say whether that has moved."""
        sample, loss, before = self.sample, self.loss, self.design_effect
        if isinstance(loss.link_function, Log):
            self._add_pseudo_events()
        leverages = self.reach * self.curvature
        leverages /= sample.frequencies
        if loss.adapts:
            self.loss = loss.suited(sample.y, self.fitted, self.weights, free_shares(leverages))
        if loss.quadratic:
            curvature, squares = self.curvature, self.residuals()
        else:
            curvature, squares = quadratic(self.loss, sample.y, self.weights, self.fitted)
            squares -= self.fitted
        squares *= squares
        squares *= curvature
        even = not loss.linked and sample.importance is None
        self.design_effect = design_effect(squares, leverages, sample.frequencies, even)
        return bool(abs(np.log(self.design_effect / before)) > SETTLED_EFFECT)

    def _add_pseudo_events(self) -> None:
        edf = sum(1 + edf for block, edf in self.edf.items() if isinstance(block, Smooth))
        loss, tiny = self.loss, np.finfo(float).tiny
        information = loss.scoring(self.events.y, self.fitted)[1] + tiny
        slopes = loss.mean(self.fitted, 1) + tiny
        dispersion = self.slow_noise if self.whole or loss.binary else None
        self.events = self.events.added(self.reach * information / slopes, edf, dispersion)
        if not dispersion:  # the events that were added show none of an event's variance
            self.least_noise = self.events.event * float(information.sum() / slopes.sum())


def _moved(before: Array, after: Array, curvature: Array) -> tuple[float, float]:
    """The largest change in a row's fit, and the weighted sum of the squared changes."""
    change = after - before
    change *= change
    return float(np.sqrt(change.max())), float(curvature @ change)
