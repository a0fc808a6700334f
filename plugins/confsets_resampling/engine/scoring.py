"""Scores of all m label sets for a batch of candidates, by a ranker's fastest path."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from confsets.core.ranker import Ranker
from confsets.errors import PluginError
from confsets.toolkit import Array, blocks, read_only
from confsets_families.distributions import LARGEST_MEAN
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine import loops
from confsets_resampling.engine.labels import Labels
from confsets_resampling.rankers.base import LinearRanker, QuadraticRanker, ResidualRanker

# A formula such as a + (1 - a) p can pass 0 or 1 by this much, and is still a probability.
ROUNDING = 1e-15
# More uniforms than this, 40 MB, are drawn again rather than kept.
KEPT_UNIFORMS = 5_000_000


def admitted(model: Candidate, thetas: Array) -> tuple[Array, Candidate]:
    """Which θ the family admits, and those as a stack of candidates."""
    with np.errstate(all="ignore"):  # a search tries wild values on the user's formula
        keep = np.array(model.family.admits(thetas, model.X), dtype=bool)
        candidates = replace(model, theta=thetas[keep])
        if not keep.any():
            return keep, candidates
        prob = candidates.prob
    most = min(model.family.mean_span[1], LARGEST_MEAN) + ROUNDING
    if prob.min() >= -ROUNDING and prob.max() <= most:
        return keep, candidates
    proper = (prob.min(axis=1) >= -ROUNDING) & (prob.max(axis=1) <= most)
    keep[keep] = proper
    return keep, candidates[proper]


def checked(scores: object, shape: tuple[int, ...], ranker: Ranker) -> Array:
    values = np.asarray(scores, dtype=float)
    name = type(ranker).__name__
    if values.shape != shape:
        raise PluginError(
            f"The ranker {name} must give one score for each row of labels, shape {shape}; "
            f"it gave {values.shape}."
        )
    if np.isnan(values.min()):
        raise PluginError(f"The ranker {name} gave a NaN score, which has no rank. Fix its scores.")
    return values


def _uses(ranker: Ranker, base: type, method: str) -> bool:
    """Whether the ranker is a `base` that has left `method` as it is."""
    return isinstance(ranker, base) and getattr(type(ranker), method) is getattr(base, method)


class Engine:
    """Serves one thread. Its state saves work; no result depends on it."""

    def __init__(self, model: Candidate, labels: Labels, ranker: Ranker) -> None:
        self.model, self.labels, self.ranker = model, labels, ranker
        self._path: Callable[[Candidate], Array] = self._one_by_one
        n, m = len(model.X), labels.m
        self.batch = max(1, 2**22 // (n * m))
        if not labels.turn_singly:
            return
        if isinstance(ranker, LinearRanker) and _uses(ranker, LinearRanker, "scores"):
            self._path = walker = Walker(model, labels, ranker)
            # Larger temporaries would each be mapped afresh from the system.
            self.batch = max(4, min(2**16 // n, 2**17 // walker.output))
        elif _uses(ranker, ResidualRanker, "scores"):
            self._path = self._residuals
            self.batch = max(1, min(2**14 // n, 2**19 // m))

    def batches(self, thetas: Array) -> Iterator[tuple[Array, Array]]:
        """The positions of admitted candidates and their (G, m) scores, a batch at a time."""
        for part in blocks(len(thetas), 1, self.batch):
            keep, candidates = admitted(self.model, thetas[part])
            if keep.any():
                shape = len(candidates.theta), self.labels.m
                scores = checked(self._path(candidates), shape, self.ranker)
                yield part.start + np.flatnonzero(keep), scores

    def ranks(self, thetas: Array) -> Array:
        """The observed set's rank for each θ; m + 1 where the family does not admit it."""
        ranks = np.full(len(thetas), self.labels.m + 1)
        for rows, scores in self.batches(thetas):
            ranks[rows] = self.labels.rank(scores)
        return ranks

    def _one_by_one(self, candidates: Candidate) -> Array:
        scores = np.empty((len(candidates.theta), self.labels.m))
        for g in range(len(scores)):
            candidate = candidates[g]
            given = self.ranker.scores(self.labels.under(candidate), candidate)
            scores[g] = checked(given, scores.shape[1:], self.ranker)
        return scores

    def _residuals(self, candidates: Candidate) -> Array:
        assert isinstance(self.ranker, ResidualRanker)
        weights = read_only(np.asarray(self.ranker.weights(candidates), dtype=float))
        _require_rows(weights.shape[:-1], candidates.prob.shape, self.ranker, "weights")
        sums = np.zeros((self.labels.m + 1, weights.shape[2]))
        scores = np.empty((len(weights), self.labels.m))
        loops.residual_scores(
            *self.labels.ladder, sums, weights, read_only(candidates.prob), scores
        )
        return scores


class Walker:
    """Carries the sums `labels @ features` from each candidate to the next."""

    def __init__(self, model: Candidate, labels: Labels, ranker: LinearRanker) -> None:
        self.labels, self.ranker = labels, ranker
        features = np.asarray(ranker.features(model.X), dtype=float)
        _require_rows(features.shape[:-1], (len(model.X),), ranker, "features")
        self.width = features.shape[1]
        self.columns = np.ascontiguousarray(_fixed_point(features).T)
        self.features = np.ascontiguousarray(self.columns.T)
        self.fused = _uses(ranker, QuadraticRanker, "scores_from_sums")
        self.output = labels.m * (1 if self.fused else self.width)
        self.state: tuple[Array, Array] | None = None

    def _start(self, prob: Array) -> tuple[Array, Array]:
        """Each row's count of events over the sets, and each set's sums."""
        labels = self.labels
        kept = len(prob) * labels.m <= KEPT_UNIFORMS
        counts, sums = np.empty(len(prob), dtype=np.int64), np.zeros((labels.m, self.width))
        for part, block in [(slice(None), labels.matrix(prob))] if kept else labels.stream(prob):
            counts[part] = block.sum(axis=0)
            sums += block @ self.features[part]
        return counts, sums

    def __call__(self, candidates: Candidate) -> Array:
        count, m = len(candidates.theta), self.labels.m
        if self.state is None and count == 1:  # sorting the uniforms would cost more than it saves
            ladder = np.empty((0, 0)), np.empty((0, 0), dtype=np.int32)
        else:
            ladder = self.labels.ladder
        if self.state is None:
            self.state = self._start(candidates.prob[0])

        prob = read_only(candidates.prob)
        on_mean, centres, metrics = False, np.zeros((count, self.width)), None
        if self.fused and isinstance(self.ranker, QuadraticRanker):
            on_mean, metrics = bool(self.ranker.centre_on_mean), self.ranker.metric(candidates)
            if not on_mean and (given := self.ranker.centre(candidates)) is not None:
                _require_rows(given.shape, centres.shape, self.ranker, "centre")
                centres = given
            elif not on_mean:
                loops.expected_sums(prob, self.columns, centres)
        if metrics is not None:
            _require_rows(metrics.shape[::2], centres.shape, self.ranker, "metric")
        scores = np.zeros((count, m))
        kept = np.empty((0 if self.fused else count, m, self.width))
        loops.walk(
            *ladder,
            *self.state,
            self.features,
            prob,
            on_mean,
            np.array(centres, float, order="C"),
            np.empty((0, 0, 0)) if metrics is None else np.array(metrics, float, order="C"),
            scores,
            kept,
        )
        return scores if self.fused else self.ranker.scores_from_sums(kept, candidates)


def _require_rows(got: tuple[int, ...], want: tuple[int, ...], ranker: Ranker, what: str) -> None:
    # The compiled loops check no bounds.
    if got != want:
        raise PluginError(
            f"The ranker {type(ranker).__name__} gave {what} of the wrong shape: "
            f"{got} where {want} belongs."
        )


def _fixed_point(features: Array) -> Array:
    """Round each column to a grid on which every sum of its entries is exact in any order."""
    _, exponents = np.frexp(np.abs(features).sum(axis=0))
    return np.asarray(np.ldexp(np.round(np.ldexp(features, 51 - exponents)), exponents - 51))
