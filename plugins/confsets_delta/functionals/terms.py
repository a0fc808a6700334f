"""A term's centred curve, before any link."""

from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.core.functional import Functional
from confsets.toolkit import Array
from confsets_delta.additive.function import Additive
from confsets_delta.design.cells import spaced_values
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.averages import held_at, most_rows
from confsets_delta.linearisation import Linearisation
from confsets_delta.terms.blocks import Linear
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import ModelTerm

# The nodes of the rule that centres a partial dependence. A choice of speed or memory.
CENTRING_NODES = 40


class OwnCurve(Functional):
    """A term's own part of the fit at the rows `at`, less its mean over the rows it applies to."""

    def __init__(self, term: ModelTerm, at: pd.DataFrame, names: list[str]) -> None:
        self.term, self.at, self.names = term, at, names

    def linearise(self, fit: FittedFunction) -> Linearisation:
        assert isinstance(fit, Additive)
        by = self.term.by
        rows = fit.rows.without_cache()
        X = fit.encode(self.at)
        Z = list(rows.expanded(list(X.T)))
        shares = fit.weights
        at_zero = None
        if by is not None:
            Z[by.column] = np.full(len(X), by.unit)
            shares = shares * by(rows.Z)
            if by.level is None:  # a varying coefficient: the change from 0 to 1, not centred
                at_zero = [0 * x if j == by.column else x for j, x in enumerate(Z)]
        derivative = np.zeros((len(X), rows.count))
        unseen = np.zeros((len(X), len(X)))
        for b in self._blocks(rows):
            block, span = rows.blocks[b], rows.spans[b]
            if at_zero is None:
                centre = rows.part(block).project(shares[None]) / shares.sum()
            else:
                centre = block.features(at_zero)
            derivative[:, span] = block.features(Z) - centre
            if block.penalised:
                unseen += block.unseen(Z, Z) * rows.prior_variance(span)
        return Linearisation(derivative @ fit.coef, derivative, self.names, unseen, points=X)

    def _blocks(self, rows: TermRows) -> set[int]:
        """The term's own blocks and, for a varying coefficient, its column's main effect."""
        term = self.term
        blocks = {*term.linear, *term.irregular}
        if term.smooth is not None:
            blocks.add(term.smooth)
        if term.by is not None and term.by.level is None:
            for b, block in enumerate(rows.blocks):
                if isinstance(block, Linear) and block.columns == (term.by.column,):
                    blocks.add(b)
        return blocks


class CentredDependence(Functional):
    """The partial dependence of f on some input `columns`, less its mean over their values."""

    def __init__(self, columns: tuple[int, ...], at: pd.DataFrame, names: list[str]) -> None:
        self.columns = list(columns)
        self.at = at
        self.names = names

    def linearise(self, fit: FittedFunction) -> Linearisation:
        X = fit.encode(self.at)
        nodes, weights = _rule(fit.sample.X[:, self.columns], fit.sample.masses)
        values = np.vstack([X[:, self.columns], nodes])
        readings = [Reading(held=held_at(self.columns, value)) for value in values]
        linear = fit.population_average(readings, None, "linear", None, most_rows(fit, len(values)))
        centring = np.hstack([np.eye(len(X)), -np.tile(weights, (len(X), 1))])
        return replace(linear.mapped(centring), names=self.names, points=X)


def _rule(values: Array, weights: Array) -> tuple[Array, Array]:
    """A few nodes with weights, whose mean of a smooth function is that of the rows."""
    shares = weights / weights.sum()
    distinct, place = np.unique(values, axis=0, return_inverse=True)
    shares = np.bincount(place.ravel(), shares)
    if values.shape[1] > 1 or len(distinct) <= CENTRING_NODES:
        return distinct, shares
    nodes = spaced_values(distinct[:, 0], CENTRING_NODES)
    hats = [shares @ np.interp(distinct[:, 0], nodes, unit) for unit in np.eye(len(nodes))]
    return nodes[:, None], np.array(hats)
