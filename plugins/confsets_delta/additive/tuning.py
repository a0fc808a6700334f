"""Tunes a sum of terms: replace the loss by a quadratic, choose the ridges by REML, and repeat."""

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import ConvergenceError
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.additive.least_squares import LeastSquares
from confsets_delta.additive.pseudo_events import PseudoEvents
from confsets_delta.loss import LossFunction
from confsets_delta.noise.design_effect import design_effect, residual_shares
from confsets_delta.smoothing.working import working_response
from confsets_delta.terms.blocks import Linear, Smooth
from confsets_delta.terms.irregular import OutlierSlopes
from confsets_delta.terms.rows import TermRows
from confsets_families.links import Log

# The constants of this module only stop or safeguard the iteration, and are judgements.
# The most rounds for a likelihood, and for another loss.
MAX_ROUNDS = 25
MAX_ROBUST_ROUNDS = 5
# A loss on which Newton's method fails has its corner widened at most this often.
MAX_WIDENINGS = 8
# The rounds end when one moves the fit by less than this many squared standard errors, and no row's
# linear predictor by this much.
CONVERGED_CHANGE = 1.0
CONVERGED_INDEX = 0.5
# Newton's method has converged by this round, unless some coefficient diverges. Such a one moves by
# about 1 a round, of which an aliased column may take a part.
PATIENCE = 6
DIVERGING_STEP = 0.2
# A round that moves some linear predictor this far is checked against the loss itself.
LONG_STEP = 6.0
# A quadratic loss is tuned again if the logarithm of its design effect has moved this far.
CONVERGED_DESIGN_EFFECT = 0.2


class Tuning(LeastSquares):
    """Performance iteration: REML on the loss's working model, renewed until the fit converges.

    `fitted` is the last round's linear predictor at the rows, with the offset.
    """

    _leave_one_out: Array

    def __init__(self, loss: LossFunction, sample: Sample, weights: Array) -> None:
        self.offset = 0.0 if sample.offset is None else sample.offset
        super().__init__(loss.adapted(sample.y - self.offset, weights), sample, weights)
        self.fitted = self.loss.start(sample.y, weights)
        self.coef: Array | None = None
        self.events = PseudoEvents(sample, loss.binary, sample.y)

    def _update_working_model(self) -> None:
        """Set the working weights and response at the present fit."""
        loss, y, weights = self.loss, self.events.y, self.weights
        if loss.quadratic:
            self.curvature = working_response(loss, y, weights, self.fitted)[0]
            response = y
        elif loss.exponential_family:
            self.curvature = self.response = np.empty(0)  # frees their memory for the next
            self.curvature, response = working_response(loss, y, weights, self.fitted)
        elif self.coef is not None:
            self.curvature, held_out = working_response(loss, y, weights, self._leave_one_out)
            # A fit that puts many rows on the corner would seem to leave no noise.
            residuals = held_out - self._leave_one_out
            self.min_noise = float(self.curvature @ residuals**2 / weights.sum())
            if loss.binary:  # as would separated labels; a wrong one has a slope of about 1
                self.min_noise += 1 / float(self.curvature.sum())
            response = self.fitted - weights * loss.derivatives(y, self.fitted)[0] / self.curvature
        else:  # begin with least squares on the starting values
            constant = np.full(len(y), solver.central_value(loss, y, weights))
            self.curvature = working_response(loss, y, weights, constant)[0]
            response = self.fitted
        self.response = response if self.sample.offset is None else response - self.offset

    def residuals(self) -> Array:
        """The working residuals, z - f."""
        residuals: Array = self.response - self.fitted
        return residuals if self.sample.offset is None else residuals + self.offset

    def problem(self) -> solver.Problem:
        return solver.Problem(self.loss, self.rows, self.events.y, self.weights, self.sample.offset)

    def solved(self, ridge: float, tolerance: float) -> solver.Solution:
        """The loss's own optimum, from the present coefficients."""
        for _ in range(MAX_WIDENINGS):
            try:
                return solver.solve(self.problem(), ridge, self.coef, tolerance)
            except ConvergenceError:
                blunter = self.loss.blunter()
                if blunter is None:
                    raise
                self.loss = blunter
        raise solver.convergence_error(self.loss)

    def converge(self, rows: TermRows) -> None:
        """Tune and fit these blocks, starting from the present fit."""
        self.rows = rows
        if self.loss.quadratic:
            self._converge_quadratic()
        else:
            self._converge_reweighted()

    def _converge_quadratic(self) -> None:
        """Only the design effect changes from round to round."""
        if self.coef is None:
            self._update_working_model()
        for done in range(MAX_ROUNDS if self.loss.exponential_family else MAX_ROBUST_ROUNDS):
            self.coef = self.run_round()
            self.fitted = self.problem().fitted(self.coef)
            if not (self.edf and done < MAX_ROBUST_ROUNDS and self._measure_noise()):
                return

    def _converge_reweighted(self) -> None:
        likelihood = self.loss.exponential_family
        previous = None
        patience = PATIENCE
        for done in range(MAX_ROUNDS if likelihood else MAX_ROBUST_ROUNDS):
            self._update_working_model()
            self.coef = self.run_round()
            before = self.fitted
            self._step(previous)
            if likelihood and not self.loss.exact_variance:
                self._measure_noise()
            largest, change = _change(before, self.fitted, self.curvature)
            del before
            steady = largest < CONVERGED_INDEX or not likelihood
            if done and steady and change < CONVERGED_CHANGE * self.noise:
                return
            if not steady and done >= patience and previous is not None:
                self._restrain_diverging(np.abs(self.coef - previous) > DIVERGING_STEP)
                patience = done + PATIENCE
            previous = self.coef

    def _step(self, previous: Array | None) -> None:
        """Take the round's coefficients, or the loss's own optimum where they are not near it."""
        assert self.coef is not None
        self.rows.penalty = self.ridge
        if not self.loss.exponential_family:
            self._robust_step()
            return
        problem = self.problem()
        before = self.fitted
        with np.errstate(over="ignore"):
            self.fitted = problem.fitted(self.coef)
            overshot = _change(before, self.fitted, self.curvature)[0] > LONG_STEP
            if overshot and previous is not None:
                objective = problem.total(self.fitted) + self.ridge @ self.coef**2 / 2
                overshot = not objective <= problem.total(before) + self.ridge @ previous**2 / 2
        if overshot:
            solution = solver.solve(problem, 1.0, previous, solver.ROUGH)
            self.coef, self.fitted = solution.coef, solution.fitted

    def _robust_step(self) -> None:
        """Solve the loss itself, and adapt its width to the leave-one-out residuals.

        The plain residuals pile up on a loss's corner, which would sharpen round after round.
        """
        solution = self.solved(1.0, solver.PILOT)
        self.coef, self.fitted = solution.coef, solution.fitted
        forms, frequencies = self.quadratic_forms, self.sample.frequencies
        shares = residual_shares(forms * self.curvature / frequencies)
        self._leave_one_out = (
            self.fitted + solution.score * forms * self.weights / frequencies / shares
        )
        self.loss = self.loss.adapted(self.sample.y - self._leave_one_out, self.weights)

    def _restrain_diverging(self, moving: Array) -> None:
        """Give pseudo-events to `moving` coefficients of a curve, and a weak prior to others."""
        curves = [span for block, span in self.tuned.items() if isinstance(block, Smooth)]
        if self.loss.binary and not self.events.rate and any(moving[span].any() for span in curves):
            self._add_pseudo_events()
            if self.events.rate:
                return
        for block, span in zip(self.rows.blocks, self.rows.spans, strict=True):
            unpenalised = (
                isinstance(block, Linear | OutlierSlopes) and block.columns and not block.penalised
            )
            if unpenalised and moving[span].any():
                self.diverging[block] = moving[span] | self.diverging.get(block, False)

    def _measure_noise(self) -> bool:
        """Set the loss's shape and the design effect, and say whether that has moved."""
        sample, loss, before = self.sample, self.loss, self.design_effect
        if isinstance(loss.link_function, Log):
            self._add_pseudo_events()
        leverages = self.quadratic_forms * self.curvature
        leverages /= sample.frequencies
        if loss.adapts:
            self.loss = loss.suited(sample.y, self.fitted, self.weights, residual_shares(leverages))
        if loss.quadratic:
            curvature = self.curvature
            squares = self.residuals()
        else:
            curvature, squares = working_response(self.loss, sample.y, self.weights, self.fitted)
            squares -= self.fitted
        squares *= squares
        squares *= curvature
        tested = not loss.linked and sample.importance is None
        self.design_effect = design_effect(squares, leverages, sample.frequencies, tested)
        return bool(abs(np.log(self.design_effect / before)) > CONVERGED_DESIGN_EFFECT)

    def _add_pseudo_events(self) -> None:
        edf = sum(1 + edf for block, edf in self.edf.items() if isinstance(block, Smooth))
        loss = self.loss
        tiny = np.finfo(float).tiny
        information = loss.scoring(self.events.y, self.fitted)[1] + tiny
        slopes = loss.mean(self.fitted, 1) + tiny
        dispersion = self.long_run_noise if self.whole_counts or loss.binary else None
        influence = self.quadratic_forms * information / slopes
        self.events = self.events.added(influence, edf, dispersion)
        if not dispersion:  # the events that were added show none of an event's variance
            self.min_noise = self.events.event * float(information.sum() / slopes.sum())


def _change(before: Array, after: Array, curvature: Array) -> tuple[float, float]:
    """The largest change in a row's fit, and the weighted sum of the squared changes."""
    change = after - before
    change *= change
    return float(np.sqrt(change.max())), float(curvature @ change)
