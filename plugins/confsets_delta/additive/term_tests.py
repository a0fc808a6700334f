"""Tests that a term has no effect, and that it does not bend.

A term's score, with the other terms fitted, is turned into components z of unit variance under the
model: first its unpenalised columns, then its kernel's eigenfunctions from the smoothest on. Each
of a few leading sets of components gives an F test of Σz², referred to the sandwich's covariance.
Their p-values are combined by Cauchy's rule. The term's own ridge plays no part, so the tuning
cannot inflate the size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from confsets.toolkit import Array, progress
from confsets_delta.additive import ridges
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.freedom import Units
from confsets_delta.linalg import inverse_from, solve_with
from confsets_delta.sets.quantiles import ENDLESS
from confsets_delta.solver import penalised_root
from confsets_delta.terms.blocks import Block, Held, Linear, Products, Smooth
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import ModelTerm

# How many eigenfunctions each set adds to the unpenalised columns, and its weight.
ANY_EFFECT = {0: 0.45, 1: 0.2, 3: 0.2, 7: 0.1, 15: 0.05}
BEND = {1: 0.4, 2: 0.25, 4: 0.2, 8: 0.1, 16: 0.05}
# The weight of an input's products with the others, in the automatic model.
INTERACTION = 0.15
JOINT = "(interactions)"
# A direction is dropped if the other terms leave it less than this share of its information.
RESOLUTION = 1e-7
# A wide kernel is mostly a constant and a line, so its bends are a far smaller share.
ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class System:
    """A least-squares problem with a sandwich. `pull` is the prior's variance of ridge · coef."""

    gram: Array
    pulls: Array
    ridge: Array
    meat: Array
    pull: Array
    units: Units | None

    def score(self, tested: Array, others: Array) -> Array:
        """The (k, r) map from sums over the rows to the score of the `tested` columns."""
        transform = np.zeros((len(tested), len(self.gram)))
        transform[np.arange(len(tested)), tested] = 1
        if len(others):
            rest = self.gram[others]
            root = penalised_root(rest[:, others], self.ridge[others], 1.0)
            transform[:, others] = -solve_with(root, rest[:, tested]).T
        return transform

    def components(self, score: Array, tested: Array, kernel: bool = False) -> Array:
        """Uncorrelated combinations of a score, the best determined first.

        A `kernel`'s features keep their scale, which ranks its eigenfunctions by smoothness.
        """
        information = score @ self.gram[:, tested]
        raw = self.gram.diagonal()[tested]
        scale = np.ones(len(raw)) if kernel else 1 / np.sqrt(np.where(raw > 0, raw, 1))
        eigenvalues, eigenvectors = np.linalg.eigh(information * scale * scale[:, None])
        least = max(RESOLUTION * eigenvalues[-1], ROUNDING * raw.max() if kernel else RESOLUTION)
        kept = np.flatnonzero(eigenvalues > least)[::-1]
        return np.asarray((eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T * scale @ score)

    def pvalue(self, components: Array, others: Array) -> float:
        """Σz² over its expectation, as an F with both degrees of freedom by Satterthwaite."""
        from scipy.special import fdtrc

        known = components[:, others] * np.sqrt(self.pull[others])
        covariance = components @ self.meat @ components.T + known @ known.T
        total, statistic = np.trace(covariance), ((components @ self.pulls) ** 2).sum()
        if not total > 0:
            return float(statistic == 0)
        wobble = 1 / ENDLESS
        if self.units is not None:
            shares = self.units.summed(((self.units.noise @ components.T) ** 2).sum(axis=1))
            wobble += self.units.wobble @ (shares / (shares.sum() + (known**2).sum())) ** 2
        # The noise in the covariance's estimate makes its eigenvalues look less equal than they are.
        k, observed = len(components), (covariance**2).sum() / total**2
        unequal = np.clip(observed - 2 * wobble * (1 - observed), 1 / k, 1)
        return float(fdtrc(1 / unequal, 1 / min(wobble, 0.5), statistic / total))


def combined(pvalues: Sequence[float], weights: Sequence[float]) -> float:
    """Cauchy's rule (Liu and Xie 2020), whose tail holds under any dependence."""
    if len(pvalues) < 2:
        return pvalues[0] if len(pvalues) else np.nan
    # A p-value next to 1 would cancel the evidence of the others.
    clipped = np.clip(pvalues, 1e-300, 0.9)
    return float(np.arctan2(1, np.average(1 / np.tan(np.pi * clipped), weights=weights)) / np.pi)


class TermTests:
    """Keeps what the tests need of a fit, and runs them when asked."""

    def __init__(
        self, optimum: Optimum, estimator: CovarianceEstimator, meat: Meat, noise: float
    ) -> None:
        assert isinstance(optimum.rows, TermRows)
        self.rows = optimum.rows.forget()
        self.optimum, self.estimator = replace(optimum, rows=self.rows), estimator
        self.meat, self.noise = meat, noise

    def _system(self, optimum: Optimum, meat: Meat) -> System:
        solution, rows, function = optimum.solution, optimum.rows, self.optimum.function
        # Without the constant, whose size would only add rounding.
        level = self.optimum.solution.coef[-1] * rows.intercept
        index = solution.fitted - level
        if function.sample.offset is not None:
            index -= function.sample.offset
        pulls = rows.project(function.weights * (solution.second * index - solution.first))
        ridge = optimum.ridge * rows.penalty
        pull = self.noise * ridge * (1 if meat.pulled is None else ~meat.pulled)
        units = meat.dof and meat.dof.units(rows.features(function.cells.points))
        return System(solution.gram, pulls, ridge, meat.matrix, pull, units)

    def table(self, terms: Sequence[ModelTerm], automatic: bool, joint: int | None) -> pd.DataFrame:
        rows, solution = self.rows.forget(), self.optimum.solution
        kept = 1 - self.optimum.ridge * rows.penalty * inverse_from(solution.root).diagonal()
        whole, found = self._system(replace(self.optimum, rows=rows), self.meat), {}
        bare = {b for term in terms if term.smooth is None for b in term.linear}
        for term in progress(terms, "testing"):
            system, spans, products = whole, rows.spans, None
            if automatic and len(terms) > 1:
                system, spans, products = self._probe(rows, term, joint)
            linear, bends, others = _columns(rows.blocks, spans, term, len(system.gram), bare)
            if products is not None:
                others = np.setdiff1d(others, products)
            rank, any_effect, bend = _test(system, linear, bends, products, others)
            block = None if term.smooth is None else rows.blocks[term.smooth]
            edf = rank + kept[bends].sum()
            if any(rows.blocks[b].penalised for b in term.linear):
                edf = kept[linear].sum()
            found[term.name] = edf, _bandwidth(block), any_effect, bend, rank + len(bends)
        if joint is not None:
            found[JOINT] = kept[rows.spans[joint]].sum(), np.nan, np.nan, np.nan, 0
        columns = ["edf", "bandwidth", "pvalue", "pvalue_bend", "df_constraint"]
        return pd.DataFrame(list(found.values()), list(found), columns)

    def _probe(
        self, rows: TermRows, term: ModelTerm, joint: int | None
    ) -> tuple[System, list[slice], Array]:
        """The model in which this input has left the surface, and multiplies each other input."""
        function, blocks, (j,) = self.optimum.function, list(rows.blocks), term.inputs
        if joint is not None and j in blocks[joint].columns:
            typical = np.sort(rows.Z[j])[len(rows.Z[j]) // 2]
            blocks[joint] = Held(blocks[joint], j, float(typical))
        lines = [block for block in blocks if isinstance(block, Linear) and block.columns]
        products = Products.of(rows.blocks[term.linear[0]], lines)
        place = len(blocks) - rows.intercept
        probe = rows.with_blocks([*blocks[:place], products, *blocks[place:]])
        span, solution = probe.spans[place], self.optimum.solution
        gram = probe.gram(function.weights * solution.second)
        faint = ridges.FAINT * gram.diagonal()[span] / self.optimum.ridge
        probe.penalty = np.insert(rows.penalty, span.start, faint)
        optimum = replace(self.optimum, rows=probe, solution=replace(solution, gram=gram))
        system = self._system(optimum, self.estimator.meat(optimum))
        return system, probe.spans, np.r_[span].astype(int)


def _columns(
    blocks: Sequence[Block], spans: Sequence[slice], term: ModelTerm, count: int, bare: set[int]
) -> tuple[Array, Array, Array]:
    """The term's unpenalised or random columns, its kernel's, and those that stay in the null."""
    linear, others = [], np.ones(count, dtype=bool)
    for b in term.linear:
        columns = np.r_[spans[b]]
        if term.by is not None and term.by.level is not None:
            columns = columns[_at_level(blocks[b], term.by.column, term.by.level)]
        linear.append(columns)
        # As in a type II analysis of variance, a term is tested without those that contain it.
        for other in bare:
            if {*blocks[b].columns} < {*blocks[other].columns} and not blocks[other].penalised:
                others[spans[other]] = False
    bends = np.r_[slice(0, 0) if term.smooth is None else spans[term.smooth]].astype(int)
    tested = np.concatenate([*linear, np.empty(0, dtype=int)])
    others[tested] = others[bends] = False
    return tested, bends, np.flatnonzero(others)


def _at_level(block: Block, column: int, level: int) -> Array:
    assert isinstance(block, Linear)
    return np.asarray(np.indices(block.sizes)[block.factors.index(column)].ravel() == level)


def _test(
    system: System, linear: Array, bends: Array, products: Array | None, others: Array
) -> tuple[int, float, float]:
    """The rank of the unpenalised columns, and the p-values for any effect and for a bend."""
    straight = curved = np.empty((0, len(system.gram)))
    if len(linear):
        straight = system.components(system.score(linear, others), linear)
    lined = np.concatenate([others, linear])
    if len(bends):
        curved = system.components(system.score(bends, lined), bends, kernel=True)
    sets = _sets(ANY_EFFECT if len(straight) else BEND, len(curved))
    pvalues = [system.pvalue(np.vstack([straight, curved[:k]]), others) for k in sets]
    weights = list(sets.values())
    if products is not None and len(products):
        crossed = system.components(system.score(products, lined), products)
        if len(crossed):
            pvalues, weights = [*pvalues, system.pvalue(crossed, others)], [*weights, INTERACTION]
    sets = _sets(BEND, len(curved))
    bend = combined([system.pvalue(curved[:k], others) for k in sets], list(sets.values()))
    return len(straight), combined(pvalues, weights), bend


def _sets(weights: dict[int, float], available: int) -> dict[int, float]:
    """The sets that there are enough eigenfunctions for."""
    found: dict[int, float] = {}
    for size, weight in weights.items():
        if available or not size:
            found[min(size, available)] = found.get(min(size, available), 0) + weight
    return found


def _bandwidth(block: Block | None) -> float:
    return float(block.bandwidths.min()) if isinstance(block, Smooth) else np.nan
