"""A term's centred curve, before any link."""

from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.core.functional import Functional
from confsets.toolkit import Array
from confsets_delta.additive.function import Additive
from confsets_delta.design.cells import marks
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.averages import held_at, most_rows
from confsets_delta.linearisation import Linearisation
from confsets_delta.terms.blocks import Linear
from confsets_delta.terms.structure import ModelTerm

# The nodes of the rule that centres a partial dependence.
CENTRING_NODES = 40


class OwnCurve(Functional):
    """A term's own part of the fit at the rows `at`, less its mean over the rows it applies to."""

    def __init__(self, term: ModelTerm, at: pd.DataFrame, names: list[str]) -> None:
        self.term, self.at, self.names = term, at, names

    def linearise(self, fit: FittedFunction) -> Linearisation:
        assert isinstance(fit, Additive)
        term, rows, X = self.term, fit.rows.forget(), fit.encode(self.at)
        blocks = [*term.linear, *term.irregular, *([] if term.smooth is None else [term.smooth])]
        Z, shares = list(rows.expanded(list(X.T))), fit.weights
        if term.by is not None:
            Z[term.by.column] = np.full(len(X), term.by.unit)
            shares = shares * term.by(rows.Z)
        # A varying coefficient is the change from 0 to 1 in its column, and is not centred.
        varying = term.by is not None and term.by.level is None
        if term.by is not None and varying:
            zero = [0 * x if j == term.by.column else x for j, x in enumerate(Z)]
            main = (term.by.column,)
            blocks += [
                b for b, k in enumerate(rows.blocks) if isinstance(k, Linear) and k.columns == main
            ]
        derivative, unseen = np.zeros((len(X), rows.count)), np.zeros((len(X), len(X)))
        for b in set(blocks):
            block, span = rows.blocks[b], rows.spans[b]
            centre = (
                block.features(zero)
                if varying
                else rows.part(block).project(shares[None]) / shares.sum()
            )
            derivative[:, span] = block.features(Z) - centre
            if block.penalised:
                unseen += block.unseen(Z, Z) * rows.prior_variance(span)
        return Linearisation(derivative @ fit.coef, derivative, self.names, unseen, points=X)


class CentredDependence(Functional):
    """The partial dependence of f on some input `columns`, less its mean over their values."""

    def __init__(self, columns: tuple[int, ...], at: pd.DataFrame, names: list[str]) -> None:
        self.columns, self.at, self.names = list(columns), at, names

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
    nodes = marks(distinct[:, 0], CENTRING_NODES)
    hats = [shares @ np.interp(distinct[:, 0], nodes, unit) for unit in np.eye(len(nodes))]
    return nodes[:, None], np.array(hats)
