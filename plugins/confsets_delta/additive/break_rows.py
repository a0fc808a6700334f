"""The rows of one curve, gathered between the places where it might break."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.tuning import Tuning
from confsets_delta.design.cells import OFFSET, evenly, locate
from confsets_delta.noise.serial import Serial
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.irregular import Axis, Break
from confsets_delta.terms.warp import FEWEST_VALUES, Spread

# The places that are tried first, on a scale from 0 to 1 where the prior is even.
FIRST_LEVELS = (np.arange(56) + 0.5 + OFFSET) / 56
MOST_MARKS = 3000
# The noise is measured over at least this many rows and cuts each side of a place. Its logarithm
# is moved this far towards the whole fit's, which is about two standard errors.
NOISE_ROWS, NOISE_CUTS, NOISE_DOUBT, LEAST_NOISE = 25, 2, 0.4, 0.05
# With no noise, the search takes it to be this share of the response's variance.
FAINTEST_NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Bins:
    """The rows between `places`, as one row each, times the `roots` of their precisions.

    If the noise is serial, they are also whitened by the `mixing`, the root of their covariance.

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
    mixing: Array | None = None

    def unwhitened(self, values: Array) -> Array:
        """(bins, k) values, in the response's units."""
        return (values if self.mixing is None else self.mixing @ values) / self.roots[:, None]


@dataclass(frozen=True, eq=False)
class Series:
    """The `kept` rows under serial noise, with their `curvature` for this curve, and all rows'."""

    serial: Serial
    kept: slice | Array
    curvature: Array
    whole: Array

    def covariance(self, bins: Array) -> Array:
        """That of the bins' means, each scaled to the variance 1 that white noise would give it."""
        timeline, count = self.serial.timeline, bins.max() + 1
        loads = np.sqrt(self.curvature * self.whole[self.kept])
        cells = timeline.place[self.kept] * count + bins
        sums: Array = np.bincount(cells, loads, len(timeline.gaps) * count).reshape(-1, count)
        sums /= np.sqrt(np.outer(timeline.sums(self.whole), np.bincount(bins, self.curvature)))
        felt = self.serial.felt(sums)
        return np.asarray(np.eye(count) - sums.T @ sums + (felt.T * self.serial.variances) @ felt)


@dataclass(frozen=True, eq=False)
class CurveRows:
    """The rows' positions `t`, and what the other terms and the smooth itself leave of them.

    Far and heaped rows have blocks of their own, and are left out.
    """

    smooth: Smooth
    coef: Array
    axis: Axis
    marks: Array
    t: Array
    response: Array
    precisions: Array
    frequencies: Array
    first_bins: Array
    series: Series | None

    @classmethod
    def of(
        cls,
        smooth: Smooth,
        spread: Spread,
        known: list[Break],
        tuning: Tuning,
    ) -> CurveRows | None:
        """`known` are the breaks that the fit has for it now. None if it has too few values."""
        assert tuning.coef is not None
        rows, column, fence = tuning.rows, smooth.coordinates.columns[0], spread.fence
        spans, period = (
            dict(zip(rows.blocks, rows.spans, strict=True)),
            smooth.coordinates.periods.get(column),
        )
        x, values = rows.Z[column], spread.values
        kept: slice | Array = slice(None)
        times = smooth.by(rows.Z) if smooth.by else np.broadcast_to(1.0, x.shape)
        if smooth.by or len(spread.heaps) or fence:
            near = fence(x) == x if fence and not period else True
            kept = np.flatnonzero(~np.isin(x, spread.heaps) & (times != 0) & near)
            values = np.unique(x[kept])
        if len(values) < FEWEST_VALUES or not np.ptp(tuning.response):
            return None
        axis = (
            Axis(column, 0.0, period, True)
            if period
            else Axis(column, values[0], np.ptp(values), False, fence)
        )
        response = residuals = tuning.residuals()
        for block in known:
            response = response + rows.part(block).values(tuning.coef[spans[block]])
        curvature, frequencies = tuning.curvature[kept], tuning.sample.frequencies[kept]
        residuals, response = residuals[kept], response[kept]
        if smooth.by:
            times = times[kept]
            curvature, residuals, response = (
                curvature * times**2,
                residuals / times,
                response / times,
            )

        t, marks = axis(x[kept]), np.sort(axis(values[evenly(len(values), MOST_MARKS)]))
        first_bins = locate(t, _places(marks, FIRST_LEVELS))
        series, inflation = None, tuning.inflation.get(smooth, 1.0)
        if tuning.serial:
            series, inflation = Series(tuning.serial, kept, curvature, tuning.curvature), 1.0
        noises = np.full(len(FIRST_LEVELS) + 1, tuning.noise * inflation)
        if not tuning.loss.exact_variance:
            squares = (curvature * residuals) ** 2 / (tuning.noise * frequencies)
            sums = [
                np.bincount(first_bins, v, len(noises)) for v in (frequencies, squares, curvature)
            ]
            noises *= _local_noise(sums, 1.0 if tuning.loss.linked else LEAST_NOISE)
            noises += FAINTEST_NOISE * tuning.normal.total / tuning.normal.count
        precisions = curvature / noises.take(first_bins)
        coef = tuning.coef[spans[smooth]]
        return cls(
            smooth, coef, axis, marks, t, response, precisions, frequencies, first_bins, series
        )

    def bins(self, levels: Array) -> Bins:
        axis, places = self.axis, _places(self.marks, levels)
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
        roots, t = np.sqrt(totals[filled]), moments[filled] / totals[filled]
        powers = np.vander(t, 3, increasing=True) * roots[:, None]
        curve = self.smooth.factor.features(
            self.smooth.coordinates({axis.column: axis.input_at(t)})
        )
        curve *= roots[:, None]
        past, always = axis.shapes(places)
        shapes = (powers @ past) * (filled[:, None] > np.arange(2 * len(places)) % len(places))
        if axis.periodic:
            shapes += powers @ always
        response = response[filled] / roots + curve @ self.coef
        line = powers[:, : 1 if axis.periodic else 2]
        columns: list[Array] = [response, line, curve, shapes]
        mixing = None
        if self.series:
            mixing = np.linalg.cholesky(self.series.covariance(filled.searchsorted(index)))
            whitener = np.linalg.inv(mixing)
            columns = [whitener @ column for column in columns]
        z, line, curve, shapes = columns
        before = np.cumsum(counts)[:-1]
        return Bins(levels, places, before, roots, z, line, curve, shapes, mixing)


def _places(marks: Array, levels: Array) -> Array:
    """As knots are, places are spread half evenly and half as the values are."""
    return np.interp(levels, (np.arange(len(marks)) / (len(marks) - 1) + marks) / 2, marks)


def _local_noise(sums: Sequence[Array], least: float) -> Array:
    """In each bin, over the whole fit's. A noisy stretch, or an outlier, is then no break.

    `sums` are the bins' rows, squared scores over the noise, and curvatures.
    Where a count is always 0 its residuals are small but its variance is not, hence the `least`.
    """
    ends, squares, curvatures = (np.append(0, np.cumsum(v)) for v in sums)
    reach = max(NOISE_ROWS, NOISE_CUTS * ends[-1] / len(FIRST_LEVELS))
    window = (ends[1:] + ends[:-1]) / 2 + np.array([[reach], [-reach]])
    total, expected = (np.subtract(*np.interp(window, ends, v)) for v in (squares, curvatures))
    logs = np.log(np.maximum(total / (expected + np.finfo(float).tiny), least))
    return np.asarray(np.exp(logs - logs.clip(-NOISE_DOUBT, NOISE_DOUBT)))
