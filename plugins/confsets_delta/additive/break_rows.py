"""The rows of one curve, gathered between the places where it might break."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.tuning import Tuning
from confsets_delta.design.cells import OFFSET, even_indices, locate
from confsets_delta.noise.serial import SerialNoise
from confsets_delta.terms.blocks import Columns, Smooth
from confsets_delta.terms.irregular import Axis, Break
from confsets_delta.terms.warp import MIN_VALUES, InputDistribution

# The 56 places that are tried first, on a scale from 0 to 1 where the prior is even. A judgement,
# checked by kernel_problems.py.
FIRST_LEVELS = (np.arange(56) + 0.5 + OFFSET) / 56
# The input's distribution is summarised by at most this many of its values. A choice of speed or
# memory.
MAX_VALUES = 3000
# The noise is measured over at least this many rows and bins each side of a place. A judgement,
# checked by kernel_problems.py.
NOISE_ROWS = 25
NOISE_BINS = 2
# Its logarithm is moved this far towards the whole fit's, which is about two standard errors.
NOISE_SHRINKAGE = 0.4
# With no link, it is at least this share of the whole fit's. A judgement, checked by
# kernel_problems.py.
MIN_LOCAL_NOISE = 0.05
# With no noise, the search takes it to be this share of the response's variance. A numerical
# tolerance.
NOISE_FLOOR = 1e-9


@dataclass(frozen=True, eq=False)
class Bins:
    """The rows between `places`, as one row each, times the `roots` of their precisions.

    If the noise is serial, they are also whitened by `noise_chol`, their Cholesky factor.

    Attributes
    ----------
    before : (q,) array
        The rows before each place.
    line, curve, shapes : (bins, k) array
        The unpenalised columns, the spline's, and a hinge and then a step at each place.
    """

    levels: Array
    places: Array
    before: Array
    roots: Array
    response: Array
    line: Array
    curve: Array
    shapes: Array
    noise_chol: Array | None = None

    def unwhitened(self, values: Array) -> Array:
        """(bins, k) values, in the response's units."""
        if self.noise_chol is not None:
            values = self.noise_chol @ values
        return np.asarray(values / self.roots[:, None])


@dataclass(frozen=True, eq=False)
class Series:
    """The `kept` rows under serial noise, with their `curvature` for this curve, and all rows'."""

    serial: SerialNoise
    kept: slice | Array
    curvature: Array
    all_curvature: Array

    def covariance(self, bins: Array) -> Array:
        """The covariance of the bins' means, scaled so that white noise would give the identity."""
        timeline = self.serial.timeline
        count = bins.max() + 1
        loads = np.sqrt(self.curvature * self.all_curvature[self.kept])
        cells = timeline.place[self.kept] * count + bins
        sums: Array = np.bincount(cells, loads, len(timeline.gaps) * count).reshape(-1, count)
        time_weights = timeline.sums(self.all_curvature)
        sums /= np.sqrt(np.outer(time_weights, np.bincount(bins, self.curvature)))
        within_times = np.eye(count) - sums.T @ sums
        weights = self.serial.innovation_weights(sums)
        return np.asarray(within_times + (weights.T * self.serial.variances) @ weights)


@dataclass(frozen=True, eq=False)
class CurveRows:
    """The rows' positions `t` along a curve, and their residuals with any known breaks put back.

    Outlying and heaped values have blocks of their own, and are left out. `positions` are some of
    the distinct t, in order.
    """

    smooth: Smooth
    coef: Array
    axis: Axis
    positions: Array
    t: Array
    response: Array
    precisions: Array
    frequencies: Array
    first_bins: Array
    series: Series | None

    @classmethod
    def of(
        cls, smooth: Smooth, distribution: InputDistribution, known: list[Break], tuning: Tuning
    ) -> CurveRows | None:
        """`known` are the breaks that the fit has for it now. None if it has too few values."""
        assert tuning.coef is not None
        rows = tuning.rows
        column = smooth.coordinates.columns[0]
        spans = dict(zip(rows.blocks, rows.spans, strict=True))
        kept, values = _regular_rows(smooth, distribution, rows.Z)
        if len(values) < MIN_VALUES or not np.ptp(tuning.response):
            return None
        if column in smooth.coordinates.periods:
            axis = Axis(column, 0.0, smooth.coordinates.periods[column], True)
        else:
            axis = Axis(column, values[0], np.ptp(values), False, distribution.fence)

        response = residuals = tuning.residuals()
        for block in known:
            response = response + rows.part(block).values(tuning.coef[spans[block]])
        response, residuals = response[kept], residuals[kept]
        curvature, frequencies = tuning.curvature[kept], tuning.sample.frequencies[kept]
        if smooth.by:
            multiplier = smooth.by(rows.Z)[kept]
            curvature = curvature * multiplier**2
            residuals = residuals / multiplier
            response = response / multiplier

        t = axis(rows.Z[column][kept])
        positions = np.sort(axis(values[even_indices(len(values), MAX_VALUES)]))
        first_bins = locate(t, _places(positions, FIRST_LEVELS))
        series = Series(tuning.serial, kept, curvature, tuning.curvature) if tuning.serial else None
        noises = _bin_noises(tuning, smooth, first_bins, curvature, residuals, frequencies)
        precisions = curvature / noises.take(first_bins)
        coef = tuning.coef[spans[smooth]]
        return cls(
            smooth, coef, axis, positions, t, response, precisions, frequencies, first_bins, series
        )

    def bins(self, levels: Array) -> Bins:
        """The rows, binned between the places at these `levels` of the prior's scale."""
        axis = self.axis
        places = _places(self.positions, levels)
        index = self.first_bins if levels is FIRST_LEVELS else locate(self.t, places)
        counts, totals, moments, response = (
            np.bincount(index, values, len(places) + 1)
            for values in (
                self.frequencies,
                self.precisions,
                self.precisions * self.t,
                self.precisions * self.response,
            )
        )
        filled = np.flatnonzero(totals)
        roots = np.sqrt(totals[filled])
        t = moments[filled] / totals[filled]
        powers = np.vander(t, 3, increasing=True) * roots[:, None]
        curve = self.smooth.factor.features(
            self.smooth.coordinates({axis.column: axis.input_at(t)})
        )
        curve *= roots[:, None]
        past, always = axis.shapes(places)
        is_past = filled[:, None] > np.tile(np.arange(len(places)), 2)
        shapes = (powers @ past) * is_past
        if axis.periodic:
            shapes += powers @ always
        response = response[filled] / roots + curve @ self.coef
        line = powers[:, : 1 if axis.periodic else 2]
        columns: list[Array] = [response, line, curve, shapes]
        noise_chol = None
        if self.series:
            noise_chol = np.linalg.cholesky(self.series.covariance(filled.searchsorted(index)))
            whitener = np.linalg.inv(noise_chol)
            columns = [whitener @ column for column in columns]
        z, line, curve, shapes = columns
        before = np.cumsum(counts)[:-1]
        return Bins(levels, places, before, roots, z, line, curve, shapes, noise_chol)


def _regular_rows(
    smooth: Smooth, distribution: InputDistribution, Z: Columns
) -> tuple[slice | Array, Array]:
    """The rows that a curve applies to, but for outliers and heaps; and their distinct values."""
    column = smooth.coordinates.columns[0]
    fence = distribution.fence
    if not (smooth.by or len(distribution.heaps) or fence):
        return slice(None), distribution.values
    x = Z[column]
    regular = ~np.isin(x, distribution.heaps)
    if smooth.by:
        regular &= smooth.by(Z) != 0
    if fence and column not in smooth.coordinates.periods:
        regular &= fence(x) == x
    return np.flatnonzero(regular), np.unique(x[regular])


def _bin_noises(
    tuning: Tuning,
    smooth: Smooth,
    bins: Array,
    curvature: Array,
    residuals: Array,
    frequencies: Array,
) -> Array:
    """The variance of the noise in each of the first bins."""
    inflation = 1.0 if tuning.serial else tuning.inflation.get(smooth, 1.0)
    noises = np.full(len(FIRST_LEVELS) + 1, tuning.noise * inflation)
    if not tuning.loss.exact_variance:
        squares = (curvature * residuals) ** 2 / (tuning.noise * frequencies)
        sums = [np.bincount(bins, v, len(noises)) for v in (frequencies, squares, curvature)]
        noises *= _local_noise(sums, 1.0 if tuning.loss.linked else MIN_LOCAL_NOISE)
        noises += NOISE_FLOOR * tuning.normal.response_ss / tuning.normal.count
    return noises


def _places(positions: Array, levels: Array) -> Array:
    """As knots are, places are spread half evenly and half as the values are."""
    return np.interp(
        levels, (np.arange(len(positions)) / (len(positions) - 1) + positions) / 2, positions
    )


def _local_noise(sums: Sequence[Array], least: float) -> Array:
    """Each bin's noise over the whole fit's, so that a noisy stretch or an outlier is no break.

    `sums` are the bins' rows, squared scores over the noise, and curvatures. Where a count is
    always 0 its residuals are small but its variance is not, hence the `least`.
    """
    ends, squares, curvatures = (np.append(0, np.cumsum(v)) for v in sums)
    half_width = max(NOISE_ROWS, NOISE_BINS * ends[-1] / len(FIRST_LEVELS))
    window = (ends[1:] + ends[:-1]) / 2 + np.array([[half_width], [-half_width]])
    total, expected = (np.subtract(*np.interp(window, ends, v)) for v in (squares, curvatures))
    logs = np.log(np.maximum(total / (expected + np.finfo(float).tiny), least))
    return np.asarray(np.exp(logs - logs.clip(-NOISE_SHRINKAGE, NOISE_SHRINKAGE)))
