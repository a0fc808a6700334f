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

# Numerical: a formula such as a + (1 - a) p can pass 0 or 1 by this much, and is still admitted.
ROUNDING = 1e-15
# Derived: a float has 53 significant bits. Features get two fewer, so that their sums are exact.
FEATURE_BITS = 51

# These affect only speed and memory. More uniforms than this, 40 MB, are drawn again, not stored.
MAX_STORED_UNIFORMS = 5_000_000
# The most entries in a batch of candidates: of the label matrices on the plain path, and of the
# probabilities and the outputs on the two fast paths. Larger temporary arrays would each be mapped
# afresh from the system.
PLAIN_BATCH_LABELS = 2**22
LINEAR_BATCH_PROBABILITIES = 2**16
LINEAR_BATCH_OUTPUTS = 2**17
RESIDUAL_BATCH_PROBABILITIES = 2**14
RESIDUAL_BATCH_OUTPUTS = 2**19
# `loops.expected_sums` takes four candidates at a time.
MIN_LINEAR_BATCH = 4


def admitted(model: Candidate, thetas: Array) -> tuple[Array, Candidate]:
    """Which θ the family admits, and those as a stack of candidates."""
    with np.errstate(all="ignore"):  # a search tries extreme values on the user's formula
        keep = np.array(model.family.admits(thetas, model.X), dtype=bool)
        candidates = replace(model, theta=thetas[keep])
        if not keep.any():
            return keep, candidates
        prob = candidates.prob
    highest = min(model.family.mean_span[1], LARGEST_MEAN) + ROUNDING
    if prob.min() >= -ROUNDING and prob.max() <= highest:
        return keep, candidates
    in_range = (prob.min(axis=1) >= -ROUNDING) & (prob.max(axis=1) <= highest)
    keep[keep] = in_range
    return keep, candidates[in_range]


def checked_scores(scores: object, shape: tuple[int, ...], ranker: Ranker) -> Array:
    """A ranker's scores as floats, if they have the right shape and can be ranked."""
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


def _inherits(ranker: Ranker, base: type, method: str) -> bool:
    """Whether the ranker is a `base` that does not override `method`."""
    return isinstance(ranker, base) and getattr(type(ranker), method) is getattr(base, method)


class Engine:
    """Scores candidates for one thread. Its state saves work, and no result depends on it."""

    def __init__(self, model: Candidate, labels: Labels, ranker: Ranker) -> None:
        self.model, self.labels, self.ranker = model, labels, ranker
        n, m = len(model.X), labels.m
        self._scores: Callable[[Candidate], Array] = self._plain_scores
        self.batch_size = max(1, PLAIN_BATCH_LABELS // (n * m))
        if not labels.are_thresholded:
            return
        if isinstance(ranker, LinearRanker) and _inherits(ranker, LinearRanker, "scores"):
            sums = IncrementalSums(model, labels, ranker)
            self._scores = sums.scores
            size = min(LINEAR_BATCH_PROBABILITIES // n, LINEAR_BATCH_OUTPUTS // sums.output_size)
            self.batch_size = max(MIN_LINEAR_BATCH, size)
        elif _inherits(ranker, ResidualRanker, "scores"):
            self._scores = self._residual_scores
            size = min(RESIDUAL_BATCH_PROBABILITIES // n, RESIDUAL_BATCH_OUTPUTS // m)
            self.batch_size = max(1, size)

    def batches(self, thetas: Array) -> Iterator[tuple[Array, Array]]:
        """The positions of admitted candidates and their (G, m) scores, a batch at a time."""
        for part in blocks(len(thetas), 1, self.batch_size):
            keep, candidates = admitted(self.model, thetas[part])
            if keep.any():
                shape = len(candidates.theta), self.labels.m
                scores = checked_scores(self._scores(candidates), shape, self.ranker)
                yield part.start + np.flatnonzero(keep), scores

    def ranks(self, thetas: Array) -> Array:
        """The observed set's rank for each θ; m + 1 where the family does not admit it."""
        ranks = np.full(len(thetas), self.labels.m + 1)
        for rows, scores in self.batches(thetas):
            ranks[rows] = self.labels.rank(scores)
        return ranks

    def _plain_scores(self, candidates: Candidate) -> Array:
        scores = np.empty((len(candidates.theta), self.labels.m))
        for g in range(len(scores)):
            candidate = candidates[g]
            returned = self.ranker.scores(self.labels.under(candidate), candidate)
            scores[g] = checked_scores(returned, scores.shape[1:], self.ranker)
        return scores

    def _residual_scores(self, candidates: Candidate) -> Array:
        assert isinstance(self.ranker, ResidualRanker)
        weights = read_only(np.asarray(self.ranker.weights(candidates), dtype=float))
        _require_shape(weights.shape[:-1], candidates.prob.shape, self.ranker, "weights")
        sums = np.zeros((self.labels.m + 1, weights.shape[2]))
        scores = np.empty((len(weights), self.labels.m))
        prob = read_only(candidates.prob)
        loops.residual_scores(*self.labels.sorted_uniforms, sums, weights, prob, scores)
        return scores


class IncrementalSums:
    """Keeps the sums `labels @ features`, and updates them from each candidate to the next.

    Attributes
    ----------
    output_size : int
        The entries that the compiled loop writes for each candidate.
    """

    def __init__(self, model: Candidate, labels: Labels, ranker: LinearRanker) -> None:
        self._labels, self._ranker = labels, ranker
        features = np.asarray(ranker.features(model.X), dtype=float)
        _require_shape(features.shape[:-1], (len(model.X),), ranker, "features")
        self._width = features.shape[1]
        self._columns = np.ascontiguousarray(_fixed_point(features).T)
        self._features = np.ascontiguousarray(self._columns.T)
        # A quadratic form is scored inside the loop. Any other ranker is handed the sums.
        self._quadratic = _inherits(ranker, QuadraticRanker, "scores_from_sums")
        self.output_size = labels.m if self._quadratic else labels.m * self._width
        self._state: tuple[Array, Array] | None = None

    def _initial_state(self, prob: Array) -> tuple[Array, Array]:
        """Each observation's events over the sets, and each set's sums."""
        labels = self._labels
        stored = len(prob) * labels.m <= MAX_STORED_UNIFORMS
        label_blocks = [(slice(None), labels.matrix(prob))] if stored else labels.stream(prob)
        n_events = np.empty(len(prob), dtype=np.int64)
        sums = np.zeros((labels.m, self._width))
        for part, block in label_blocks:
            n_events[part] = block.sum(axis=0)
            sums += block @ self._features[part]
        return n_events, sums

    def _quadratic_form(self, candidates: Candidate) -> tuple[bool, Array, Array]:
        """The `centre_on_mean`, `centres` and `metrics` that `loops.update_and_score` takes."""
        ranker = self._ranker
        centres = np.zeros((len(candidates.theta), self._width))
        no_metrics = np.empty((0, 0, 0))
        if not (self._quadratic and isinstance(ranker, QuadraticRanker)):
            return False, centres, no_metrics
        metrics = ranker.metric(candidates)
        if not ranker.centre_on_mean:
            stated = ranker.centre(candidates)
            if stated is None:
                loops.expected_sums(read_only(candidates.prob), self._columns, centres)
            else:
                _require_shape(stated.shape, centres.shape, ranker, "centre")
                centres = np.array(stated, float, order="C")
        if metrics is None:
            return bool(ranker.centre_on_mean), centres, no_metrics
        _require_shape(metrics.shape[::2], centres.shape, ranker, "metric")
        return bool(ranker.centre_on_mean), centres, np.array(metrics, float, order="C")

    def scores(self, candidates: Candidate) -> Array:
        """The (G, m) scores of a stack of candidates."""
        count, m = len(candidates.theta), self._labels.m
        if self._state is None and count == 1:  # sorting the uniforms would cost more than it saves
            thresholds, set_indices = np.empty((0, 0)), np.empty((0, 0), dtype=np.int32)
        else:
            thresholds, set_indices = self._labels.sorted_uniforms
        if self._state is None:
            self._state = self._initial_state(candidates.prob[0])

        centre_on_mean, centres, metrics = self._quadratic_form(candidates)
        scores = np.zeros((count, m))
        saved_sums = np.empty((0 if self._quadratic else count, m, self._width))
        loops.update_and_score(
            thresholds,
            set_indices,
            *self._state,
            self._features,
            read_only(candidates.prob),
            centre_on_mean,
            centres,
            metrics,
            scores,
            saved_sums,
        )
        return scores if self._quadratic else self._ranker.scores_from_sums(saved_sums, candidates)


def _require_shape(got: tuple[int, ...], want: tuple[int, ...], ranker: Ranker, what: str) -> None:
    # The compiled loops check no bounds.
    if got != want:
        raise PluginError(
            f"The ranker {type(ranker).__name__} gave {what} of the wrong shape: "
            f"{got} where {want} belongs."
        )


def _fixed_point(features: Array) -> Array:
    """Round each column to a grid on which every sum of its entries is exact in any order."""
    _, exponents = np.frexp(np.abs(features).sum(axis=0))
    whole_numbers = np.round(np.ldexp(features, FEATURE_BITS - exponents))
    return np.asarray(np.ldexp(whole_numbers, exponents - FEATURE_BITS))
