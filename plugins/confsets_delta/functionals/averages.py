"""Averages over the population of inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import confsets as cs
from confsets.toolkit import Array, blocks, choice, progress
from confsets_delta.cells import evenly
from confsets_delta.function import Expansion, expansion
from confsets_delta.functionals.base import OnScale
from confsets_delta.functionals.pointwise import Values
from confsets_delta.rows import Rows

UNSEEN_POINTS = 96
# Kernel values that a partial dependence may use; past that it averages over fewer rows.
MOST_WORK = 3e8


def _moved(X: Array, columns: tuple[int, ...], values: Array) -> Array:
    moved = X.copy()
    moved[:, columns] = values
    return moved


class Average(OnScale):
    def at_level(
        self, fit: Expansion, rows: Rows, shares: Array, columns: tuple[int, ...], values: Array
    ) -> tuple[Array, Array]:
        """Each row's mean once `columns` are set to `values`, and the derivative of the average."""
        moved = rows.forget(_moved(rows.nodes, columns, values))
        index = moved.values(fit.coef)
        return self.mean(fit, index), moved.project(shares * self.mean(fit, index, 1))

    def unseen(self, fit: Expansion, ends: Sequence[tuple[Array, Any]]) -> float:
        """The unseen variance of the average of Σ weight · mean(points), for `_few` points."""
        X = np.vstack([points for points, _ in ends])
        counts = fit.cells.counts[evenly(len(fit.cells.counts), UNSEEN_POINTS)]
        on_f = np.concatenate([weight * counts / counts.sum() for _, weight in ends])
        if self.linked(fit):
            on_f *= fit.mean(fit.features(X) @ fit.coef, 1)
        shape = (len(ends), len(counts)) * 2
        terms = (fit.unseen(X, X) * np.outer(on_f, on_f)).reshape(shape).sum(axis=(0, 2))
        # A point's own term averages away over all the rows, not only over these few.
        kept = len(counts) * fit.cells.share / len(fit.cells.counts)
        return max(float(terms.sum() - (1 - kept) * np.trace(terms)), 0.0)


def _few(fit: Expansion) -> Array:
    return np.asarray(fit.cells.points[evenly(len(fit.cells.points), UNSEEN_POINTS)])


class AverageSlopes(Average):
    """The average slope of each input; for a binary or categorical one, the first difference."""

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        effects, rows = fit.sample.effects, fit.rows
        shares = fit.weights / fit.weights.sum()
        terms = np.empty((len(effects), len(shares)))
        derivative = np.empty((len(effects), len(fit.coef)))
        sloped = {j: effect.columns[0] for j, effect in enumerate(effects) if effect.change is None}
        if sloped:
            derivative[list(sloped)] = self._slopes(fit, shares, sloped, terms)
        unseen, few = np.zeros(len(effects)), _few(fit)
        for j, effect in enumerate(effects):
            if effect.change is not None:
                before, after = (
                    self.at_level(fit, rows, shares, effect.columns, v) for v in effect.change
                )
                terms[j], derivative[j] = after[0] - before[0], after[1] - before[1]
                ends = [
                    (_moved(few, effect.columns, v), s)
                    for v, s in zip(effect.change, (-1.0, 1.0), strict=True)
                ]
            else:
                step = fit.steps(few) * np.eye(few.shape[1])[effect.columns[0]]
                ends = [(few + s * step, s / (2 * step.sum(axis=1))) for s in (-1.0, 1.0)]
            if fit.has_prior:
                unseen[j] = self.unseen(fit, ends)
        value = terms @ shares
        terms -= value[:, None]
        names = [effect.name for effect in effects]
        trends = [e.columns[int(e.change[1].argmax()) if e.change else 0] for e in effects]
        return cs.Linearisation(value, derivative, names, unseen, terms.T, trends=trends)

    def _slopes(
        self, fit: Expansion, shares: Array, columns: dict[int, int], terms: Array
    ) -> Array:
        """Put each row's slope along `columns[j]` in `terms[j]`; return the mean's derivative."""
        rows, factor, linked = fit.rows, fit.factor, self.linked(fit)
        if linked:
            rise, bend = rows.values(fit.coef), np.empty(len(shares))
            for part in blocks(len(shares), 1, 2**15):
                rise[part], bend[part] = fit.mean(rise[part], 1), fit.mean(rise[part], 2)
            bend *= shares
        pulls = rows.spread(shares * rise if linked else shares)
        expanded = factor.expand(fit.coef[: factor.rank])
        at_nodes = np.empty((len(columns), len(pulls)))
        total = np.zeros((len(columns), factor.rank))
        for part in rows.parts(4 * len(columns)):
            slopes = _kernel_slopes(fit, rows.nodes[part])
            for j, column in enumerate(columns.values()):
                at_nodes[j, part] = slopes[:, :, column] @ expanded
                total[j] += pulls[part] @ slopes[:, :, column]
        for j, values in zip(columns, at_nodes, strict=True):
            terms[j] = rows.gather(values)
        derivative = rows.features.extended(factor.whiten(total), 0.0)
        if linked:
            bent = terms[list(columns)]
            derivative += rows.project(np.multiply(bent, bend, out=bent))
            for j in columns:
                terms[j] *= rise
        return derivative


def _kernel_slopes(fit: Expansion, X: Array) -> Array:
    """The kernel's gradient or, if it has none, its differences over a short step."""
    kernel, pivots = fit.kernel, fit.factor.pivots
    if kernel.differentiable:
        return kernel.slopes(X, pivots)
    steps = fit.steps(X)
    rises = [
        kernel(X + steps * u, pivots) - kernel(X - steps * u, pivots) for u in np.eye(X.shape[1])
    ]
    return np.asarray(np.stack(rises, axis=2) / (2 * steps[:, None]))


class PartialDependence(Average):
    """The mean at each value of `grid` in a raw `column`, averaged over the other inputs."""

    def __init__(self, column: str, grid: Any, which: str = "mean") -> None:
        super().__init__(which)
        self.column, self.grid = column, grid

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        design, X = fit.sample.design, fit.sample.X
        at = design.along(choice("column", self.column, design.variables), self.grid)
        if len(design.variables) == 1:
            return Values(at, self.which).linearise(fit)
        term = next(term for term in design.terms if self.column in term.variables)
        if len(term.variables) > 1:
            raise cs.OptionError(f"{self.column!r} shares the input {term.name!r}; use res.curve.")
        points = fit.encode(at)
        levels = points[:, term.columns]
        most = max(int(MOST_WORK / len(levels) / max(len(fit.coef), 100)), 1000)
        # At random: rows taken at even steps could fall in step with a panel.
        used = np.sort(np.random.default_rng(0).permutation(len(X))[:most])
        rows, shares = Rows(fit.rows.features, X[used]), fit.weights[used] / fit.weights[used].sum()
        found = [
            self.at_level(fit, rows, shares, term.columns, v) for v in progress(levels, "averaging")
        ]
        means, derivative = (np.array(part) for part in zip(*found, strict=True))
        unseen = None
        if fit.has_prior:
            unseen = np.array(
                [self.unseen(fit, [(_moved(_few(fit), term.columns, v), 1.0)]) for v in levels]
            )
        value = means @ shares
        names = [
            f"{self.column} = {v:.6g}" if isinstance(v, float) else f"{self.column} = {v}"
            for v in at[self.column]
        ]
        return cs.Linearisation(
            value,
            derivative,
            names,
            unseen,
            means.T - value,
            used,
            points=points,
            trends=[term.columns[term.reference - 1]] * len(value),
        )
