"""The rank test of some predictions, and what drove a rejection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets import seeds
from confsets.core.ranker import Ranker
from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.labels import Labels
from confsets_resampling.engine.scoring import checked_scores
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.rankers.base import StreamingRanker
from confsets_resampling.rankers.calibration import Calibration


class FixedPredictions(ParametricFamily):
    """The family with no parameters and one member: the predictions under test."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return []

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.predictions[None]


@dataclass(frozen=True, eq=False)
class Ranking:
    r"""The Monte Carlo test of `prob`, from m - 1 label sets that are drawn from it.

    .. math:: p = \#\{i : Z_i \ge Z_0\} / m

    Z is the ranker's score, and the count includes the observed set, whose score is :math:`Z_0`.
    """

    sample: Sample
    prob: Array
    ranker: Ranker
    m: int
    seed: int

    @cached_property
    def labels(self) -> Labels:
        return Labels(BERNOULLI, self.sample.y, self.m, self.seed)

    @cached_property
    def _scores(self) -> tuple[Array, dict[str, Array]]:
        """The sets' scores and, from the default ranker, those for each kind of miscalibration."""
        labels, X = self.labels, self.sample.X
        candidate = Candidate(np.empty(0), X, FixedPredictions(self.prob))
        ranker = self.ranker.bind(candidate.family, X).prepare(X, seeds.stream(self.seed, "ranker"))
        components: dict[str, Array] = {}
        if type(ranker) is Calibration:
            scores, components = ranker.scores_and_components(labels.stream(self.prob), candidate)
        elif isinstance(ranker, StreamingRanker):
            scores = ranker.scores_from_blocks(labels.stream(self.prob), candidate)
        else:
            scores = ranker.scores(labels.matrix(self.prob), candidate)
        return checked_scores(scores, (self.m,), ranker), components

    @property
    def pvalue(self) -> float:
        scores, _ = self._scores
        return float(self.labels.n_as_extreme(scores[None])[0] / self.m)

    @property
    def strongest_sign(self) -> str | None:
        """The kind of miscalibration on which the observed set scores highest, if that is known."""
        _, components = self._scores
        observed = {name: scores[self.labels.position] for name, scores in components.items()}
        return max(observed, key=lambda name: observed[name], default=None)

    @cached_property
    def outcome_probabilities(self) -> Array:
        """The probability that each row's own outcome was given."""
        return np.where(self.sample.y == 1, self.prob, 1 - self.prob)

    def without(self, row: int) -> Ranking:
        """The same test, with one row left out."""
        rest = np.delete(np.arange(len(self.prob)), row)
        return Ranking(self.sample.take(rest), self.prob[rest], self.ranker, self.m, self.seed)
