"""The table of a fit's terms: which columns each term tests, and which stay in its null model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.toolkit import Array, progress
from confsets_delta.additive import ridges
from confsets_delta.additive.score_test import ScoreSystem, pvalues_of
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.linalg import TINY, cholesky_inverse
from confsets_delta.terms.blocks import Block, Held, Interactions, Linear, Smooth
from confsets_delta.terms.irregular import OutlierSlopes
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import ModelTerm

JOINT = "(interactions)"
COLUMNS = ["edf", "bandwidth", "pvalue", "pvalue_bend", "sd", "df_constraint"]
# Bandwidths that were fitted to noise would inflate a test. Noise hardly reaches this many edf, so
# below it the test is made at the bandwidths that the search began from. A judgement, checked by
# kernel_terms.py.
CLEAR_SIGNAL_EDF = 12
# The share of its ridge that a simpler term keeps while a term that contains it is tested. A
# judgement.
NESTED_RIDGE_SHARE = 0.01


class TermTests:
    """Keeps what the tests need of a fit, and runs them when asked."""

    def __init__(
        self,
        optimum: Optimum,
        estimator: CovarianceEstimator,
        meat: Meat,
        noise: float,
        random: Sequence[tuple[slice, float]],
    ) -> None:
        assert isinstance(optimum.rows, TermRows)
        self.rows = optimum.rows.without_cache()
        self.optimum = replace(optimum, rows=self.rows)
        self.estimator = estimator
        self.meat = meat
        self.noise = noise
        self.random = [(self.rows.spans.index(span), dof) for span, dof in random]

    def _system(self, rows: TermRows, gram: Array, meat: Meat) -> ScoreSystem:
        solution, function = self.optimum.solution, self.optimum.function
        # Without the constant, whose size would only add rounding.
        index = solution.fitted - solution.coef[-1] * rows.intercept
        if function.sample.offset is not None:
            index -= function.sample.offset
        rhs = rows.project(function.weights * (solution.curvature * index - solution.score))
        ridge = self.optimum.ridge * rows.penalty
        variance = self.noise * ridge * rows.prior_scale
        if meat.includes_prior is not None:
            variance *= ~meat.includes_prior
        random = [(rows.spans[b], dof) for b, dof in self.random]
        units = meat.dof.components(rows.features(function.cells.points)) if meat.dof else None
        inverse_dof = meat.dof.scale_inverse_dof if meat.dof else 0.0
        return ScoreSystem(gram, rhs, ridge, meat.matrix, variance, units, random, inverse_dof)

    def _system_with(self, rows: TermRows, blocks: list[Block]) -> tuple[ScoreSystem, TermRows]:
        """The system of other blocks. One that is new is all but unpenalised."""
        probe = rows.with_blocks(blocks)
        optimum = self.optimum
        gram = probe.gram(optimum.function.weights * optimum.solution.curvature)
        probe.penalty = ridges.JITTER * np.maximum(gram.diagonal(), TINY) / optimum.ridge
        probe.prior_scale = np.ones(probe.count)
        known = dict(zip(rows.blocks, rows.spans, strict=True))
        for block, span in zip(blocks, probe.spans, strict=True):
            same = block.block if isinstance(block, Held) else block
            if same in known:
                probe.penalty[span] = rows.penalty[known[same]]
                probe.prior_scale[span] = rows.prior_scale[known[same]]
        optimum = replace(optimum, rows=probe, solution=replace(optimum.solution, gram=gram))
        return self._system(probe, gram, self.estimator.meat(optimum)), probe

    def table(
        self,
        terms: Sequence[ModelTerm],
        automatic: bool,
        joint: int | None,
        initial: Mapping[int, Block],
    ) -> pd.DataFrame:
        """A row of `COLUMNS` for each term.

        `initial` holds the block that each search for bandwidths began from. A coefficient's edf is
        1 - ρⱼ(H⁻¹)ⱼⱼ, and a random effect's standard deviation is √(σ²/ρⱼ).
        """
        rows = self.rows.without_cache()
        solution = self.optimum.solution
        ridge = self.optimum.ridge * rows.penalty
        coef_edf = 1 - ridge * cholesky_inverse(solution.hessian_chol).diagonal()
        block_edf = [coef_edf[span].sum() for span in rows.spans]
        fitted_system = self._system(rows, solution.gram, self.meat)
        table = {}
        for term in progress(terms, "testing"):
            blocks = list(rows.blocks)
            b = term.smooth
            if b is not None and b in initial and block_edf[b] < CLEAR_SIGNAL_EDF:
                blocks[b] = initial[b]
            if automatic and len(terms) > 1:
                blocks = _with_products(blocks, rows, term, joint)
            system, tested_rows = fitted_system, rows
            if blocks != rows.blocks:
                system, tested_rows = self._system_with(rows, blocks)
            linear, bends, products, others = _columns(tested_rows, term, terms)
            system = _with_simpler_relaxed(system, tested_rows, term, terms)
            rank, any_effect, bend = pvalues_of(system, linear, bends, products, others)
            edf, width, deviation = self._sizes(term, rank, block_edf)
            table[term.name] = edf, width, any_effect, bend, deviation, rank + len(bends)
        if joint is not None:
            table[JOINT] = block_edf[joint], np.nan, np.nan, np.nan, np.nan, 0
        return pd.DataFrame(list(table.values()), list(table), COLUMNS)

    def _sizes(self, term: ModelTerm, rank: int, block_edf: Sequence[float]) -> tuple[float, ...]:
        """A term's edf, its narrowest bandwidth and its standard deviation, or NaN for those."""
        rows = self.rows
        edf = float(rank + sum(block_edf[b] for b in term.irregular))
        width = deviation = np.nan
        if term.smooth is not None and isinstance(smooth := rows.blocks[term.smooth], Smooth):
            edf += block_edf[term.smooth]
            width = smooth.bandwidths.min()
        for b in term.linear:
            block = rows.blocks[b]
            if isinstance(block, Linear) and block.penalised:
                edf = block_edf[b]
                ridge = self.optimum.ridge * rows.penalty[rows.spans[b].start]
                deviation = np.sqrt(self.noise / ridge) / block.scale
        return edf, width, deviation


def _with_products(
    blocks: list[Block], rows: TermRows, term: ModelTerm, joint: int | None
) -> list[Block]:
    """The model in which this input has left the surface, and multiplies each other input."""
    blocks = list(blocks)
    (j,) = term.inputs
    if joint is not None and j in blocks[joint].columns:
        median = np.sort(rows.Z[j])[len(rows.Z[j]) // 2]
        blocks[joint] = Held(blocks[joint], j, float(median))
    lines = [block for block in blocks if isinstance(block, Linear) and block.columns]
    products = Interactions.of(blocks[term.linear[0]], lines)
    if products.count:
        blocks.insert(len(blocks) - rows.intercept, products)
    return blocks


def _with_simpler_relaxed(
    system: ScoreSystem, rows: TermRows, term: ModelTerm, terms: Sequence[ModelTerm]
) -> ScoreSystem:
    """In s(x) + s(x, z) the surface took some of the curve, which the null model must give back."""
    shares = np.ones(rows.count)
    for other in terms:
        if other.smooth is not None and {*other.inputs} < {*term.inputs}:
            shares[rows.spans[other.smooth]] = NESTED_RIDGE_SHARE
    return replace(
        system, ridge=shares * system.ridge, penalty_variance=shares * system.penalty_variance
    )


def _columns(rows: TermRows, term: ModelTerm, terms: Sequence[ModelTerm]) -> tuple[Array, ...]:
    """The term's linear columns, its kernel's, its products', and those that stay in the null."""
    blocks, spans = rows.blocks, rows.spans
    linear, bends, products, dropped = np.zeros((4, rows.count), dtype=bool)
    # In s(x) + s(x, z), the slope along x belongs to the simpler term.
    simpler = {b for other in terms if {*other.inputs} < {*term.inputs} for b in other.linear}
    bare = [b for other in terms if other.smooth is None for b in other.linear]
    for b in set(term.linear) - simpler:
        linear[spans[b]] = _at_level(blocks[b], term)
        # As in a type II analysis of variance, a term is tested without those that contain it.
        for other in bare:
            contains = {*blocks[b].columns} < {*blocks[other].columns}
            dropped[spans[other]] |= contains and not blocks[other].penalised
    for b, block in enumerate(blocks):
        bends[spans[b]] = b == term.smooth
        products[spans[b]] = isinstance(block, Interactions)
    for b in term.irregular:  # the data chose a break, so it is neither tested nor taken as given
        dropped[spans[b]] = not isinstance(blocks[b], OutlierSlopes)
    others = ~(linear | bends | products | dropped)
    return tuple(map(np.flatnonzero, (linear, bends, products, others)))


def _at_level(block: Block, term: ModelTerm) -> Array | bool:
    """Which of a block's columns belong to the term: with a `by` level, only that level's."""
    if term.by is None or term.by.level is None or not isinstance(block, Linear):
        return True
    codes = np.indices(block.sizes)[block.factors.index(term.by.column)].ravel()
    return np.asarray(codes == term.by.level)
