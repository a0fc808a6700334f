"""Averages of a fit's values and slopes over the population of inputs."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from confsets.core.design import Design
from confsets.errors import OptionError
from confsets.toolkit import Array, number, progress
from confsets_delta.design.cells import cells_of, even_indices
from confsets_delta.design.operator import RowOperator, Steps, holding
from confsets_delta.fitted.evaluator import Evaluator
from confsets_delta.linearisation import Linearisation

# The unseen part costs the square of the points, and is a small correction. A choice of speed or
# memory.
UNSEEN_POINTS = 96
# From this many readings, it pays to look for rows that are alike. A choice of speed.
MIN_POOLED_READINGS = 16


@dataclass(frozen=True, eq=False)
class Reading:
    """What a population average takes from each row: `weight` times the mean there, or its slope.

    Attributes
    ----------
    along : int, optional
        The input column whose slope is read; without one, the mean itself is.
    held : dict
        Input columns that are set to given values first.
    weight : float or (n,) array
        A number, or one for each row of the sample.

    Examples
    --------
    The average change in food spending from an income of 500 to one of 1,000:

    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> change = [cs.Reading(held={0: 500}, weight=-1), cs.Reading(held={0: 1000})]
    >>> res.fitted_function.population_average([change]).value.round()
    array([294.])
    """

    along: int | None = None
    held: Mapping[int, float] = field(default_factory=dict)
    weight: float | Array = 1.0


Readings = Sequence[Sequence[Reading]]


def population_average(
    fit: Evaluator, readings: Readings, subset: Array | None, most_rows: int | None
) -> Linearisation:
    r"""The mean over the rows of each list's summed readings ψᵢ, and its derivative.

    .. math::

        \hat\psi = \sum_i \pi_i \psi_i, \qquad
        D = \sum_i \pi_i \frac{\partial \psi_i}{\partial \beta}

    The `shares` π are the rows' weights over their total. The row terms are ψᵢ - ψ̂.
    """
    sample = fit.sample
    _require_readable(readings, subset, sample.X.shape)
    rows, sampled = _choose_rows(len(sample.y), subset, most_rows)
    chosen = slice(None) if rows is None else rows
    shares = sample.masses[chosen] / sample.masses[chosen].sum()
    if pooled := _pooled(fit, readings, chosen):
        distinct, place = pooled
        operator, totals = fit.rows.at(sample.X[distinct]), np.bincount(place, shares)
        terms, derivative = _read_all(fit, readings, operator, distinct, totals)
        terms = terms[:, place]
    else:
        operator = fit.rows if rows is None else fit.rows.at(sample.X[rows])
        terms, derivative = _read_all(fit, readings, operator, chosen, shares)
    value = terms @ shares
    terms -= value[:, None]
    unseen = None
    if fit.unseen and (fit.seen is None or _leaves(fit.seen, readings)):
        unseen = _unseen_variances(fit, readings, subset)
    trends = [_trends(parts, sample.design) if fit.seen is None else [] for parts in readings]
    return Linearisation(
        value, derivative, None, unseen, terms.T, rows, trends=trends, sampled=sampled
    )


def _choose_rows(
    count: int, subset: Array | None, most_rows: int | None
) -> tuple[Array | None, float]:
    """The rows to average over, or None for all, and their share of the subset."""
    if most_rows is None:
        return None if subset is None else np.flatnonzero(subset), 1.0
    most_rows = int(number("most_rows", most_rows, 1, whole=True))
    rows = np.arange(count) if subset is None else np.flatnonzero(subset)
    # At random: rows taken at even steps could fall in step with a panel.
    drawn = np.random.default_rng(0).permutation(len(rows))[:most_rows]
    return rows[np.sort(drawn)], min(most_rows / len(rows), 1)


def _pooled(
    fit: Evaluator, readings: Readings, chosen: slice | Array
) -> tuple[Array, Array] | None:
    """If the readings leave many rows alike: one row of each kind, and each chosen row's kind.

    A partial dependence holds its own column, and real tables' other columns often repeat.
    """
    parts = list(itertools.chain(*readings))
    if len(parts) < MIN_POOLED_READINGS:
        return None
    if any(part.along is not None or np.ndim(part.weight) for part in parts):
        return None
    held = set.intersection(*(set(part.held) for part in parts))
    keys = pd.DataFrame(np.delete(fit.sample.X[chosen], list(held), axis=1))
    keys["offset"] = 0.0 if fit.offset is None else fit.offset[chosen]
    place = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    first = np.unique(place, return_index=True)[1]
    if 2 * len(first) > len(place):
        return None
    return np.arange(len(fit.sample.y))[chosen][first], place


def _read_all(
    fit: Evaluator, readings: Readings, operator: RowOperator, chosen: slice | Array, shares: Array
) -> tuple[Array, Array]:
    """The (k, n) values ψᵢ at the `chosen` rows, and the (k, r) derivative of their averages."""
    offset = None if fit.offset is None else fit.offset[chosen]
    terms = np.zeros((len(readings), len(shares)))
    derivative = np.zeros((len(readings), len(fit.coef)))
    for members in progress(_alike(readings), "averaging"):
        first = members[0][1]
        by_row = np.asarray(first.weight)[chosen] if np.ndim(first.weight) else None
        moved = operator.holding(first.held) if first.held else operator
        alongs = {reading.along for _, reading in members}
        for along, at_rows, gradient in _read(fit, moved, alongs, shares, by_row, offset):
            for j, reading in members:
                if reading.along == along:
                    factor = reading.weight if by_row is None else 1.0
                    terms[j] += at_rows if factor == 1 else factor * at_rows
                    derivative[j] += factor * gradient
    return terms, derivative


def _require_readable(readings: Readings, subset: Array | None, shape: tuple[int, ...]) -> None:
    n, d = shape
    if not (len(readings) and all(readings)):
        raise OptionError("Each average needs at least one Reading.")
    for reading in itertools.chain(*readings):
        if not {*reading.held, reading.along} <= {*range(d), None}:
            raise OptionError(f"A Reading names input columns by their position, 0 to {d - 1}.")
        if not all(map(np.isscalar, reading.held.values())):
            raise OptionError("A Reading holds each column at one number.")
        if np.shape(reading.weight) not in ((), (n,)):
            raise OptionError(f"A Reading's weight is a number, or one for each of the {n} rows.")
    if subset is not None and not (subset.dtype == bool and subset.shape == (n,) and subset.any()):
        raise OptionError(f"subset needs True or False for each of the {n} rows, and some True.")


def _leaves(box: Array, readings: Readings) -> bool:
    """Whether some reading holds an input outside the (2, d) range of the data."""
    held = [item for reading in itertools.chain(*readings) for item in reading.held.items()]
    return any(not box[0, j] <= value <= box[1, j] for j, value in held)


def _alike(readings: Readings) -> list[list[tuple[int, Reading]]]:
    """The readings, each with its average's position, in groups that one pass can serve."""
    groups = defaultdict(list)
    for j, parts in enumerate(readings):
        for reading in parts:
            by_row = id(reading.weight) if np.ndim(reading.weight) else None
            groups[*reading.held.items(), by_row].append((j, reading))
    return list(groups.values())


def _read(
    fit: Evaluator,
    rows: RowOperator,
    alongs: set[int | None],
    shares: Array,
    by_row: Array | None,
    offset: Array | None,
) -> Iterator[tuple[int | None, Array, Array]]:
    r"""The mean μ(f), or its slope along a column, at each row, and the derivative of its average.

    .. math::

        \frac{\partial}{\partial \beta} \mu(f) = \mu'(f)\, \varphi, \qquad
        \frac{\partial}{\partial \beta} \bigl\{\mu'(f)\, \partial_j f\bigr\} = \mu'(f)\, \partial_j
        \varphi + \mu''(f)\, \partial_j f\, \varphi
    """
    columns = sorted(along for along in alongs if along is not None)
    if by_row is not None:
        shares = shares * by_row
    # Without a link a slope does not depend on the level, which then need not be computed.
    index = rows.values(fit.coef) if fit.mean or None in alongs else shares
    if offset is not None:
        index = index + offset
    link_slope = fit.link(index, 1)
    f_weights = shares * link_slope if fit.mean else shares
    if None in alongs:
        mean = fit.link(index)
        yield None, mean if by_row is None else mean * by_row, rows.project(f_weights)
    if not columns:
        return
    slopes, gradients = rows.slopes(columns, fit.coef, f_weights, fit.steps)
    del f_weights
    if fit.mean:
        link_curvature = fit.link(index, 2)
        del index
        link_curvature *= shares
        slopes = np.array(list(slopes))
        gradients = gradients + rows.project(slopes * link_curvature)
        slopes *= link_slope
    for column, at_rows, gradient in zip(columns, slopes, gradients, strict=True):
        at_rows, gradient = _with_jumps(fit, rows, column, shares, offset, at_rows, gradient)
        yield column, at_rows if by_row is None else at_rows * by_row, gradient


def _with_jumps(
    fit: Evaluator,
    rows: RowOperator,
    column: int,
    shares: Array,
    offset: Array | None,
    slopes: Array,
    gradient: Array,
) -> tuple[Array, Array]:
    """The rows' slopes and their average's derivative, with the difference across any jumps."""
    for moved, distance in rows.across_jumps(column):
        index = moved.values(fit.coef)
        if offset is not None:
            index = index + offset
        slopes = slopes + fit.link(index) / distance
        gradient = gradient + moved.project(shares * fit.link(index, 1) / distance)
    return slopes, gradient


def _trends(readings: Sequence[Reading], design: Design) -> list[int]:
    """The input columns whose effects a sum of readings measures."""
    trends = {reading.along for reading in readings if reading.along is not None}
    for term in design.terms:
        settings = {j: {reading.held.get(j) for reading in readings} for j in term.columns}
        if any(values != {None} for values in settings.values()):
            changed = {j for j, values in settings.items() if len(values) > 1}
            # The dummies add up to one, so the reference level has no trend of its own.
            if term.categorical:
                changed.discard(term.columns[term.reference])
            trends |= changed or {term.columns[term.reference - 1]}
    return sorted(trends)


def _unseen_variances(fit: Evaluator, readings: Readings, subset: Array | None) -> Array:
    """The unseen variance of each average, from a few cells that stand in for the rows."""
    assert fit.unseen is not None
    sample = fit.sample
    cells = fit.cells or cells_of(sample.X, sample.masses, sample.groups)
    weights = sample.masses if subset is None else sample.masses * subset
    counts = cells.counts if subset is None else cells.sums(weights)
    filled = np.flatnonzero(counts)
    few = filled[even_indices(len(filled), UNSEEN_POINTS)]
    variances = np.zeros(len(readings))
    if not len(few):
        return variances
    for j, parts in enumerate(readings):
        ends = []
        for reading in parts:
            if np.ndim(reading.weight):
                mass = cells.sums(weights * reading.weight)
            else:
                mass = counts * reading.weight
            ends += _ends(reading, cells.points[few], mass[few] / counts[few].sum(), fit.steps)
        X, f_weights = (np.concatenate(part) for part in zip(*ends, strict=True))
        if fit.mean:
            usual = 0.0 if fit.offset is None else fit.offset.mean()
            f_weights *= fit.link(fit.features(X) @ fit.coef + usual, 1)
        shape = (len(ends), len(few)) * 2
        pairs = (fit.unseen(X, X) * np.outer(f_weights, f_weights)).reshape(shape).sum(axis=(0, 2))
        # A point's own term averages away over all the rows, not only over these few.
        kept = len(few) * cells.share / len(filled)
        variances[j] = max(pairs.sum() - (1 - kept) * np.trace(pairs), 0.0)
    return variances


def _ends(reading: Reading, X: Array, weights: Array, steps: Steps) -> list[tuple[Array, Array]]:
    """A reading at X as points with weights on the mean there; a slope is a central difference."""
    X = holding(X, reading.held)
    if reading.along is None:
        return [(X, weights)]
    sizes = steps(X)[:, reading.along]
    step = np.outer(sizes, np.eye(X.shape[1])[reading.along])
    return [(X + sign * step, sign * weights / (2 * sizes)) for sign in (-1, 1)]
