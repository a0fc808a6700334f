"""One fit's joint region, and its projections on linear combinations of the parameters."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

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
from confsets_resampling.intervals.max_pvalue import maximise_pvalue
from confsets_resampling.intervals.outline import Outline, fit_outline
from confsets_resampling.intervals.probe import Probe
from confsets_resampling.intervals.search import BoundarySearch, Effort, Objective
from confsets_resampling.rankers.score import FixedScore, VaryingScore
from confsets_resampling.tolerances import UNBOUNDED_ERRORS

# The efforts of the searches are a judgement; tests/studies/exact_search.py measures what they
# miss. Generations in a search for the largest p-value: as a rule, at a glance, and for the centre.
GENERATIONS = 14
QUICK_GENERATIONS = GENERATIONS // 2
CENTRE_GENERATIONS = 3 * GENERATIONS
# A θ with this p-value serves as the centre. The search for it is steered by the region's boundary
# at a level of 1 in STEERING_ODDS.
CENTRE_PVALUE = 0.9
STEERING_ODDS = 20
# Small samples have ragged regions and cheap candidates, so a projection has about ISLAND_ROWS / n
# populations. It polishes for half a generation more for each.
ISLAND_ROWS = 600
ISLAND_RANGE = 4, 24
EXPLORING_GENERATIONS = 10
REFINING_GENERATIONS = 12
POLISHING_GENERATIONS = 6


@dataclass(frozen=True)
class Projection:
    """The ends of an interval, NaN if the region is empty, and the accepted θ that attain them."""

    bounds: Array
    points: Array


@dataclass(frozen=True)
class Centre:
    """The θ with the largest p-value that was found, and m times that p-value."""

    theta: Array
    n_as_extreme: int


class Region:
    r"""The joint region at any level, with ties counted in the candidate's favour.

    .. math:: \{\theta : N(\theta) \ge c\}, \qquad N(\theta) = \#\{i : Z_i(\theta) \ge Z_0(\theta)\}

    :math:`Z_i` is the ranker's score of label set i, and :math:`Z_0` that of the observed set.
    N is `n_as_extreme`, and c is `critical_count`.

    Its searches start from `estimate.penalised_mle`. Where the likelihood has other modes, a *view*
    of the same region starts from each of them.
    """

    def __init__(self, model: Candidate, labels: Labels, ranker: Ranker, cells: Cells) -> None:
        self.model, self.labels = model, labels
        self._unprepared_ranker = ranker
        self._cells = cells
        with one_thread():  # which also keeps the features' last bits from varying with threads
            bound = ranker.bind(model.family, model.X)
            self.ranker = bound.prepare(model.X, self._rng("ranker"))
        self._outlines: dict[int, Outline] = {}

    def engine(self, ranker: Ranker | None = None) -> Engine:
        return Engine(self.model, self.labels, ranker or self.ranker)

    def with_ranker(self, ranker: Ranker, m: int) -> Region:
        """The region of another ranker, with m label sets."""
        labels = self.labels
        if m != labels.m:
            labels = type(labels)(labels.distribution, labels.y, m, labels.seed)
        other = Region(self.model, labels, ranker, self._cells)
        other.estimate = self.estimate
        return other

    def _view_from(self, theta: Array) -> Region:
        view = Region(self.model, self.labels, self._unprepared_ranker, self._cells)
        view.estimate = copy.copy(self.estimate)
        view.estimate.penalised_mle = theta
        view.estimate.local_modes = []
        view.estimate.remote_modes = []
        return view

    @cached_property
    def _local_views(self) -> list[Region]:
        return [self._view_from(mode) for mode in self.estimate.local_modes]

    @cached_property
    def _remote_views(self) -> list[Region]:
        return [self._view_from(mode) for mode in self.estimate.remote_modes]

    def views(self, remote: bool = True) -> list[Region]:
        """The views from each plausible mode and, with `remote`, from the implausible ones too."""
        views = [self, *self._local_views]
        return views + self._remote_views if remote else views

    def pieces(self, critical_count: int, remote: bool = True) -> list[Region]:
        """The views whose centres lie in the region; none if it is empty."""
        return [view for view in self.views(remote) if view.centre.n_as_extreme >= critical_count]

    def _rng(self, purpose: str) -> np.random.Generator:
        return seeds.stream(self.labels.seed, purpose)

    @cached_property
    def estimate(self) -> Estimate:
        if isinstance(self.model.family, Conditional):
            return ConditionalEstimate(self._cells)
        return Estimate(self._cells.model, self._cells.proportions)

    @cached_property
    def basis(self) -> Array:
        """A square root of the inverse information, whose rotation the rows alone decide.

        A search then takes the same steps whatever the columns' units, origins or coding.
        """
        candidate = replace(self.model, theta=self.estimate.penalised_mle)
        information_sqrt = likelihood.information_sqrt(candidate)
        orthonormal, whitener = likelihood.whiten(information_sqrt)
        noise = self._rng("basis").normal(size=information_sqrt.shape)
        return np.asarray(whitener @ _gram_schmidt(orthonormal.T @ noise))

    @cached_property
    def centre(self) -> Centre:
        return self._find_centre(CENTRE_GENERATIONS, CENTRE_PVALUE * self.labels.m)

    def max_count(self, critical_count: int) -> int:
        """The largest N(θ) found. The search is long only if a short one leaves it near c."""
        n_as_extreme = self._find_centre(QUICK_GENERATIONS, self.labels.m).n_as_extreme
        if n_as_extreme >= 2 * critical_count:
            return n_as_extreme
        return max(view.centre.n_as_extreme for view in self.views(remote=False))

    def _find_centre(self, generations: int, enough: float) -> Centre:
        steering_count = max(2, self.labels.m // STEERING_ODDS)
        probe = Probe(self.engine(), steering_count, self.estimate.penalised_mle, self.basis)
        return self._maximise_pvalue(probe, generations, enough)

    def _maximise_pvalue(self, probe: Probe, generations: int, enough: float) -> Centre:
        start = np.zeros((1, len(self.basis)))
        point, count = maximise_pvalue(probe, start, generations, self._rng("centre"), enough)
        return Centre(probe.thetas(point), count)

    def outline(self, critical_count: int) -> Outline:
        if critical_count not in self._outlines:
            probe = Probe(self.engine(), critical_count, self.centre.theta, self.basis)
            self._outlines[critical_count] = fit_outline(probe, self._rng("outline"))
        return self._outlines[critical_count]

    def axes(self, critical_count: int) -> tuple[Array, Array]:
        """The half-lengths and directions (rows) of an ellipsoid that describes the region."""
        k = len(self.basis)
        if self.centre.n_as_extreme < critical_count:
            return np.full(k, np.nan), np.full((k, k), np.nan)
        outline = self.outline(critical_count)
        unbounded = outline.unbounded_directions
        if separation := self.estimate.separation:
            unbounded = (separation.basis @ separation.span).T
        rank = np.linalg.matrix_rank(unbounded) if len(unbounded) else 0
        _, _, frame = np.linalg.svd(np.vstack([unbounded, np.zeros(k)]))
        open_axes, closed_axes = frame[:rank], frame[rank:]
        rotation, lengths, _ = np.linalg.svd(closed_axes @ outline.half_axes)
        directions = np.vstack([open_axes, rotation.T @ closed_axes])
        return np.concatenate([np.full(rank, np.inf), lengths]), directions

    def precompute(self, critical_count: int) -> None:
        """Do what all searches share, so that workers do not each repeat it."""
        if self.centre.n_as_extreme >= critical_count and not self._shaped_by_information:
            self.outline(critical_count)

    @cached_property
    def focuses(self) -> bool:
        """Whether the ranker has a variant for each direction of θ."""
        return self.ranker.focus(np.eye(len(self.basis))[0]) is not self.ranker

    @property
    def _shaped_by_information(self) -> bool:
        """Whether the information gives the region's shape, which then needs no outline."""
        return self.focuses or isinstance(self.ranker, FixedScore | VaryingScore)

    @property
    def effort(self) -> Effort:
        islands = int(np.clip(ISLAND_ROWS // len(self.model.X), *ISLAND_RANGE))
        polishing = POLISHING_GENERATIONS + islands // 2
        return Effort(islands, EXPLORING_GENERATIONS, REFINING_GENERATIONS, polishing)

    def probe(self, critical_count: int, focus: Array | None) -> Probe | None:
        """A probe from inside the region, or its focused variant; None if that is empty."""
        if self.centre.n_as_extreme < critical_count:
            return None
        if not self._shaped_by_information:
            basis = self.outline(critical_count).half_axes / 2
            return Probe(self.engine(), critical_count, self.centre.theta, basis)
        engine = self.engine(None if focus is None else self.ranker.focus(focus))
        probe = Probe(engine, critical_count, self.centre.theta, self.basis)
        inside = self._maximise_pvalue(probe, GENERATIONS, critical_count)
        if inside.n_as_extreme < critical_count:
            return None
        return replace(probe, origin=inside.theta)

    def extremes(
        self, probe: Probe, objective: Objective, gradient: Array, effort: Effort
    ) -> Array:
        """Accepted θ at which the objective is large, the best first."""
        direction = gradient @ probe.basis
        if not np.linalg.norm(direction) > 0:
            return probe.origin[None]
        direction /= np.linalg.norm(direction)
        search = BoundarySearch(probe, objective, direction, self._rng("search"))
        return probe.thetas(search.run(effort))

    def project(
        self, combination: Array, critical_count: int, focused: bool, effort: Effort | None = None
    ) -> Projection:
        r"""The range of a linear combination over the region, or over the one focused on it.

        .. math::

            \big[\min_{N(\theta) \ge c} a^\top\theta,\ \max_{N(\theta) \ge c} a^\top\theta\big]

        Here a is `combination`, and c is `critical_count`. A side that separation opens
        is infinite, and is not searched.
        """
        projections = [
            view._project(combination, critical_count, focused, effort) for view in self.views()
        ]
        outwards = [projection.bounds * [-1, 1] for projection in projections]
        lowest, highest = np.nan_to_num(outwards, nan=-np.inf, posinf=np.inf).argmax(axis=0)
        lower, upper = projections[lowest], projections[highest]
        return Projection(
            np.array([lower.bounds[0], upper.bounds[1]]),
            np.array([lower.points[0], upper.points[1]]),
        )

    def _project(
        self, combination: Array, critical_count: int, focused: bool, effort: Effort | None
    ) -> Projection:
        points = np.full((2, len(combination)), np.nan)
        if not combination.any():
            return Projection(np.zeros(2), points)
        probe = self.probe(critical_count, combination if focused else None)
        if probe is None:
            return Projection(np.full(2, np.nan), points)

        separation = self.estimate.separation
        is_open = separation.open_sides(combination) if separation else (False, False)
        unbounded = UNBOUNDED_ERRORS * np.linalg.norm(combination @ probe.basis)
        bounds = np.array([-np.inf, np.inf])
        for end, outwards in enumerate([-combination, combination]):
            if is_open[end]:
                continue
            objective = partial(_linear_function, outwards)
            best = self.extremes(probe, objective, outwards, effort or self.effort)[0]
            if outwards @ (best - probe.origin) < unbounded:
                bounds[end] = combination @ best
                points[end] = best
        return Projection(bounds, points)

    def max_count_under_null(
        self,
        matrix: Array,
        targets: Array,
        critical_count: int,
        hints: Array,
        stop_early: bool = False,
    ) -> int:
        r"""m times the p-value of a linear hypothesis, by the ranker focused on it.

        .. math:: \max_{A\theta = b} N(\theta)

        Here A is `matrix` and b is `targets`. `hints` are θ near which to search too. With
        `stop_early`, the search ends once it reaches `critical_count`.
        """
        enough = critical_count if stop_early else np.inf
        return max(
            view._max_count_on_plane(matrix, targets, critical_count, hints, enough)
            for view in self.views()
        )

    def _max_count_on_plane(
        self, matrix: Array, targets: Array, critical_count: int, hints: Array, enough: float
    ) -> int:
        estimate, k = self.estimate.penalised_mle, len(self.basis)
        normals = matrix @ self.basis
        lengths = np.linalg.norm(normals, axis=1)
        right_inverse = np.linalg.pinv(normals / lengths[:, None]) / lengths
        projector = np.eye(k) - right_inverse @ normals
        in_plane = projector @ self._rng("plane").normal(size=(k, k))
        tangents = _gram_schmidt(in_plane[:, : k - len(matrix)])
        free = self.basis @ tangents

        nearest = estimate + self.basis @ right_inverse @ (targets - matrix @ estimate)
        origin, _ = likelihood.maximise(self.model, self.labels.y, nearest, 1, free)
        ranker = self.ranker.focus(matrix[0] if len(matrix) == 1 else matrix)
        probe = Probe(self.engine(ranker), critical_count, origin, free)
        shifts = np.vstack([origin, hints]) - origin
        starts = np.linalg.solve(self.basis, shifts.T).T @ tangents
        generations = GENERATIONS + self.effort.islands
        return maximise_pvalue(probe, starts, generations, self._rng("test"), enough)[1]


def _linear_function(coefficients: Array, thetas: Array) -> Array:
    return np.asarray(thetas @ coefficients)


def _gram_schmidt(columns: Array) -> Array:
    """Orthonormal columns from QR, with the signs fixed."""
    q, r = np.linalg.qr(columns)
    return np.asarray(q * np.where(r.diagonal() < 0, -1, 1))
