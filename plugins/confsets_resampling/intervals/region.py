"""One fit's region, and its projections on linear combinations of the parameters."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from confsets import seeds
from confsets.core.ranker import Ranker
from confsets.toolkit import Array, one_thread
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.engine.labels import Labels
from confsets_resampling.engine.scoring import Engine
from confsets_resampling.estimation import likelihood
from confsets_resampling.estimation.conditional import ConditionalEstimate
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.intervals import outline, search
from confsets_resampling.intervals.probe import FAR, Probe
from confsets_resampling.rankers.score import FixedScore, MovingScore

DESCENT = 14


@dataclass(frozen=True)
class Projection:
    """The ends of an interval, NaN if the region is empty, and the accepted θ that set them."""

    bounds: Array
    points: Array


class Region:
    """The candidates that at least `need` label sets support, for any `need`."""

    def __init__(self, model: Candidate, labels: Labels, ranker: Ranker, cells: Cells) -> None:
        self.model, self.labels, self._unprepared, self._cells = model, labels, ranker, cells
        with one_thread():  # which also keeps the features' last bits from varying with threads
            bound = ranker.bind(model.family, model.X)
            self.ranker = bound.prepare(model.X, self._rng("ranker"))
        self._outlines: dict[int, outline.Outline] = {}

    def engine(self, ranker: Ranker | None = None) -> Engine:
        return Engine(self.model, self.labels, ranker or self.ranker)

    def with_ranker(self, ranker: Ranker, m: int) -> Region:
        """The region of another ranker, with m label sets."""
        labels = self.labels
        labels = (
            labels if m == labels.m else type(labels)(labels.distribution, labels.y, m, labels.seed)
        )
        other = Region(self.model, labels, ranker, self._cells)
        other.estimate = self.estimate
        return other

    def _seen_from(self, anchor: Array) -> Region:
        view = Region(self.model, self.labels, self._unprepared, self._cells)
        view.estimate = copy.copy(self.estimate)
        view.estimate.anchor, view.estimate.rivals, view.estimate.remote = anchor, [], []
        return view

    @cached_property
    def rivals(self) -> list[Region]:
        """The same region, seen from each other peak of the likelihood."""
        return [self._seen_from(peak) for peak in self.estimate.rivals]

    @cached_property
    def _remote(self) -> list[Region]:
        return [self._seen_from(place) for place in self.estimate.remote]

    def views(self, whole: bool = True) -> list[Region]:
        """This view and its rivals; for the `whole` region, also those from implausible places."""
        return [self, *self.rivals, *(self._remote if whole else [])]

    def pieces(self, need: int, whole: bool = True) -> list[Region]:
        """The views that start inside the region; none if it is empty."""
        return [view for view in self.views(whole) if view.centre[1] >= need]

    def _rng(self, purpose: str) -> np.random.Generator:
        return seeds.stream(self.labels.seed, purpose)

    @cached_property
    def estimate(self) -> Estimate:
        if isinstance(self.model.family, Conditional):
            return ConditionalEstimate(self._cells)
        return Estimate(self._cells.model, self._cells.shares)

    @cached_property
    def basis(self) -> Array:
        """Columns one standard error long, turned by the rows alone.

        A search then takes the same steps whatever the columns' units, origins or coding.
        """
        root = likelihood.root_information(replace(self.model, theta=self.estimate.anchor))
        columns, basis = likelihood.whitened(root)
        return np.asarray(
            basis @ _orthonormal(columns.T @ self._rng("basis").normal(size=root.shape))
        )

    @cached_property
    def centre(self) -> tuple[Array, int]:
        """The best-supported θ found, and its support."""
        return self._descend(3 * DESCENT, 0.9 * self.labels.m)

    def best_support(self, need: int) -> int:
        """The largest support over all θ. The search is long only if it fails to reach `need`."""
        support = self._descend(DESCENT // 2, self.labels.m)[1]
        return support if support >= 2 * need else max(v.centre[1] for v in self.views(False))

    def _descend(self, generations: int, enough: float) -> tuple[Array, int]:
        probe = Probe(self.engine(), max(2, self.labels.m // 20), self.estimate.anchor, self.basis)
        start = np.zeros((1, len(self.basis)))
        point, support = search.descend(probe, start, generations, self._rng("centre"), enough)
        return probe.thetas(point), support

    def outline(self, need: int) -> outline.Outline:
        if need not in self._outlines:
            probe = Probe(self.engine(), need, self.centre[0], self.basis)
            self._outlines[need] = outline.trace(probe, self._rng("outline"))
        return self._outlines[need]

    def axes(self, need: int) -> tuple[Array, Array]:
        """The half-lengths and directions (rows) of an ellipsoid that describes the region."""
        k = len(self.basis)
        if self.centre[1] < need:
            return np.full(k, np.nan), np.full((k, k), np.nan)
        traced, separation = self.outline(need), self.estimate.separation
        endless = (separation.basis @ separation.span).T if separation else traced.endless
        count = np.linalg.matrix_rank(endless) if len(endless) else 0
        frame = np.linalg.svd(np.vstack([endless, np.zeros(k)]))[2]
        turn, lengths, _ = np.linalg.svd(frame[count:] @ traced.half_axes)
        directions = np.vstack([frame[:count], turn.T @ frame[count:]])
        return np.r_[np.full(count, np.inf), lengths], directions

    def warm_up(self, need: int) -> None:
        """Do what all searches share, so that workers do not each repeat it."""
        if self.centre[1] >= need and not self._follows_information:
            self.outline(need)

    @cached_property
    def focuses(self) -> bool:
        return self.ranker.focus(np.eye(len(self.basis))[0]) is not self.ranker

    @property
    def _follows_information(self) -> bool:
        """Whether the information tells the region's shape, which then need not be traced."""
        return self.focuses or isinstance(self.ranker, FixedScore | MovingScore)

    @property
    def effort(self) -> search.Effort:
        # Small samples have ragged regions, and cheap candidates.
        islands = int(np.clip(600 // len(self.model.X), 4, 24))
        return search.Effort(islands, 10, 12, 6 + islands // 2)

    def probe(self, need: int, focus: Array | None) -> Probe | None:
        """A probe from inside the region, or its focused variant; None if the region is empty."""
        origin, support = self.centre
        if support < need:
            return None
        if not self._follows_information:
            basis = self.outline(need).half_axes / 2
            return Probe(self.engine(), need, origin, basis)
        engine = self.engine(None if focus is None else self.ranker.focus(focus))
        probe = Probe(engine, need, origin, self.basis)
        start = np.zeros((1, len(self.basis)))
        point, support = search.descend(probe, start, DESCENT, self._rng("centre"), need)
        return replace(probe, origin=probe.thetas(point)) if support >= need else None

    def extremes(
        self, probe: Probe, objective: search.Objective, gradient: Array, effort: search.Effort
    ) -> Array:
        """Accepted θ at which the objective is large, the best first."""
        heading = gradient @ probe.basis
        if not np.linalg.norm(heading) > 0:
            return probe.origin[None]
        heading /= np.linalg.norm(heading)
        return probe.thetas(search.climb(probe, objective, heading, effort, self._rng("search")))

    def project(
        self, combination: Array, need: int, focused: bool, effort: search.Effort | None = None
    ) -> Projection:
        """The range of `combination @ θ` over the region, or over the one focused on it."""
        views = self.views()
        found = [view._project(combination, need, focused, effort) for view in views]
        ends = np.nan_to_num(
            [one.bounds * [-1, 1] for one in found], nan=-np.inf, posinf=np.inf
        ).argmax(axis=0)
        return Projection(
            *(
                np.array([getattr(found[view], part)[side] for side, view in enumerate(ends)])
                for part in ("bounds", "points")
            )
        )

    def _project(
        self, combination: Array, need: int, focused: bool, effort: search.Effort | None
    ) -> Projection:
        k = len(combination)
        if not combination.any():
            return Projection(np.zeros(2), np.full((2, k), np.nan))
        bounds, points = np.full(2, np.nan), np.full((2, k), np.nan)
        if (probe := self.probe(need, combination if focused else None)) is None:
            return Projection(bounds, points)
        separation = self.estimate.separation
        opened = separation.open_sides(combination) if separation else (False, False)
        far = FAR * np.linalg.norm(combination @ probe.basis)
        for side, signed in enumerate([-combination, combination]):
            bounds[side] = np.inf
            if not opened[side]:
                best = self.extremes(probe, signed.__rmatmul__, signed, effort or self.effort)[0]
                if signed @ (best - probe.origin) < far:
                    bounds[side], points[side] = signed @ best, best
        return Projection(bounds * [-1, 1], points)

    def support(
        self, matrix: Array, targets: Array, need: int, hints: Array, settle: bool = False
    ) -> int:
        """The largest support found where `matrix @ θ = targets`, by the ranker focused there.

        `hints` are θ near which to look. With `settle`, the search ends once `need` is reached.
        """
        return max(view._support(matrix, targets, need, hints, settle) for view in self.views())

    def _support(self, matrix: Array, targets: Array, need: int, hints: Array, settle: bool) -> int:
        anchor, k = self.estimate.anchor, len(self.basis)
        turned = matrix @ self.basis
        back = np.linalg.pinv(turned / np.linalg.norm(turned, axis=1, keepdims=True))
        back /= np.linalg.norm(turned, axis=1)
        plane = (np.eye(k) - back @ turned) @ self._rng("plane").normal(size=(k, k))
        within = _orthonormal(plane[:, : k - len(matrix)])
        origin = anchor + self.basis @ back @ (targets - matrix @ anchor)
        free = self.basis @ within
        origin = likelihood.maximise(self.model, self.labels.y, origin, 1, free)[0]
        ranker = self.ranker.focus(matrix[0] if len(matrix) == 1 else matrix)
        probe = Probe(self.engine(ranker), need, origin, free)
        starts = np.linalg.solve(self.basis, (np.vstack([origin, hints]) - origin).T).T @ within
        generations = DESCENT + self.effort.islands
        enough = need if settle else np.inf
        return search.descend(probe, starts, generations, self._rng("test"), enough)[1]


def _orthonormal(columns: Array) -> Array:
    """Gram-Schmidt: QR with the signs fixed."""
    q, r = np.linalg.qr(columns)
    return np.asarray(q * np.where(r.diagonal() < 0, -1, 1))
