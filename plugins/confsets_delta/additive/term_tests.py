"""The table of a fit's terms: which columns each term tests, and which stay in its null model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.toolkit import Array, progress
from confsets_delta.additive import ridges
from confsets_delta.additive.score_test import System, pvalues_of
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.linalg import inverse_from
from confsets_delta.terms.blocks import Block, Held, Interactions, Linear, Smooth
from confsets_delta.terms.irregular import Far
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import ModelTerm

JOINT = "(interactions)"
COLUMNS = ["edf", "bandwidth", "pvalue", "pvalue_bend", "sd", "df_constraint"]
# Bandwidths that were fitted to noise would inflate a test. Noise never earns this many edf, so
# below it the test is made at the bandwidths that the search began from.
PLAIN_EDF = 12
# The share of its ridge that a simpler term keeps while a term that contains it is tested.
FREED = 0.01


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
        self.rows = optimum.rows.forget()
        self.optimum, self.estimator = replace(optimum, rows=self.rows), estimator
        self.meat, self.noise = meat, noise
        self.random = [(self.rows.spans.index(span), dof) for span, dof in random]

    def _system(self, rows: TermRows, gram: Array, meat: Meat) -> System:
        solution, function = self.optimum.solution, self.optimum.function
        # Without the constant, whose size would only add rounding.
        index = solution.fitted - solution.coef[-1] * rows.intercept
        if function.sample.offset is not None:
            index -= function.sample.offset
        pulls = rows.project(function.weights * (solution.second * index - solution.first))
        ridge = self.optimum.ridge * rows.penalty
        pull = self.noise * ridge * rows.inflation * (1 if meat.pulled is None else ~meat.pulled)
        units = meat.dof.units(rows.features(function.cells.points)) if meat.dof else None
        random = [(rows.spans[b], dof) for b, dof in self.random]
        return System(
            gram,
            pulls,
            ridge,
            meat.matrix,
            pull,
            units,
            random,
            meat.dof.common if meat.dof else 0.0,
        )

    def _probe(self, rows: TermRows, blocks: list[Block]) -> tuple[System, TermRows]:
        """The system of other blocks. One that is new has a faint ridge."""
        probe, optimum = rows.with_blocks(blocks), self.optimum
        gram = probe.gram(optimum.function.weights * optimum.solution.second)
        probe.penalty = ridges.FAINT * np.maximum(gram.diagonal(), 1e-300) / optimum.ridge
        probe.inflation = np.ones(probe.count)
        known = dict(zip(rows.blocks, rows.spans, strict=True))
        for block, span in zip(blocks, probe.spans, strict=True):
            if (same := block.block if isinstance(block, Held) else block) in known:
                probe.penalty[span] = rows.penalty[known[same]]
                probe.inflation[span] = rows.inflation[known[same]]
        optimum = replace(optimum, rows=probe, solution=replace(optimum.solution, gram=gram))
        return self._system(probe, gram, self.estimator.meat(optimum)), probe

    def table(
        self,
        terms: Sequence[ModelTerm],
        automatic: bool,
        joint: int | None,
        first: Mapping[int, Block],
    ) -> pd.DataFrame:
        """`first` holds the block that each search for bandwidths began from."""
        rows, solution = self.rows.forget(), self.optimum.solution
        ridge = self.optimum.ridge * rows.penalty
        kept = 1 - ridge * inverse_from(solution.root).diagonal()
        whole, found = self._system(rows, solution.gram, self.meat), {}
        for term in progress(terms, "testing"):
            blocks, edf, width, deviation = list(rows.blocks), 0.0, np.nan, np.nan
            if term.smooth is not None and isinstance(smooth := blocks[term.smooth], Smooth):
                edf, width = kept[rows.spans[term.smooth]].sum(), smooth.bandwidths.min()
                if term.smooth in first and edf < PLAIN_EDF:
                    blocks[term.smooth] = first[term.smooth]
            if automatic and len(terms) > 1:
                blocks = _with_products(blocks, rows, term, joint)
            system, probe = (whole, rows) if blocks == rows.blocks else self._probe(rows, blocks)
            linear, bends, products, others = _columns(probe, term, terms)
            system = _with_simpler_freed(system, probe, term, terms)
            rank, any_effect, bend = pvalues_of(system, linear, bends, products, others)
            edf += rank + sum(kept[rows.spans[b]].sum() for b in term.irregular)
            for b in term.linear:
                if isinstance(line := rows.blocks[b], Linear) and line.penalised:
                    edf = kept[rows.spans[b]].sum()
                    deviation = np.sqrt(self.noise / ridge[rows.spans[b].start]) / line.scale
            found[term.name] = edf, width, any_effect, bend, deviation, rank + len(bends)
        if joint is not None:
            found[JOINT] = kept[rows.spans[joint]].sum(), np.nan, np.nan, np.nan, np.nan, 0
        return pd.DataFrame(list(found.values()), list(found), COLUMNS)


def _with_products(
    blocks: list[Block], rows: TermRows, term: ModelTerm, joint: int | None
) -> list[Block]:
    """The model in which this input has left the surface, and multiplies each other input."""
    blocks, (j,) = list(blocks), term.inputs
    if joint is not None and j in blocks[joint].columns:
        blocks[joint] = Held(blocks[joint], j, float(np.sort(rows.Z[j])[len(rows.Z[j]) // 2]))
    lines = [block for block in blocks if isinstance(block, Linear) and block.columns]
    products = Interactions.of(blocks[term.linear[0]], lines)
    if products.count:
        blocks.insert(len(blocks) - rows.intercept, products)
    return blocks


def _with_simpler_freed(
    system: System, rows: TermRows, term: ModelTerm, terms: Sequence[ModelTerm]
) -> System:
    """In s(x) + s(x, z) the surface took some of the curve, which the null model must give back."""
    shares = np.ones(rows.count)
    for other in terms:
        if other.smooth is not None and {*other.inputs} < {*term.inputs}:
            shares[rows.spans[other.smooth]] = FREED
    return replace(system, ridge=shares * system.ridge, pull=shares * system.pull)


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
        bends[spans[b]], products[spans[b]] = b == term.smooth, isinstance(block, Interactions)
    for b in term.irregular:  # the data chose a break, so it is neither tested nor taken as given
        dropped[spans[b]] = not isinstance(blocks[b], Far)
    others = ~(linear | bends | products | dropped)
    return tuple(map(np.flatnonzero, (linear, bends, products, others)))


def _at_level(block: Block, term: ModelTerm) -> Array | bool:
    if term.by is None or term.by.level is None or not isinstance(block, Linear):
        return True
    codes = np.indices(block.sizes)[block.factors.index(term.by.column)].ravel()
    return np.asarray(codes == term.by.level)
