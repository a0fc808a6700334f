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
from confsets_resampling.engine.scoring import checked
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.rankers.base import StreamingRanker
from confsets_resampling.rankers.calibration import Calibration


class Given(ParametricFamily):
    """The family with no parameters and one member: the predictions under test."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return []

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.predictions[None]


@dataclass(frozen=True, eq=False)
class Ranking:
    """The observed labels among m sets that are drawn from `prob`."""

    sample: Sample
    prob: Array
    ranker: Ranker
    m: int
    seed: int

    @cached_property
    def labels(self) -> Labels:
        return Labels(BERNOULLI, self.sample.y, self.m, self.seed)

    @cached_property
    def outcome(self) -> tuple[float, str | None]:
        """The p-value and, for the default ranker, the strongest sign of miscalibration."""
        labels, X, driver = self.labels, self.sample.X, None
        candidate = Candidate(np.empty(0), X, Given(self.prob))
        ranker = self.ranker.bind(candidate.family, X).prepare(X, seeds.stream(self.seed, "ranker"))
        if type(ranker) is Calibration:
            scores, signs = ranker.explained(labels.stream(self.prob), candidate)
            driver = max(signs, key=lambda name: signs[name][labels.position])
        elif isinstance(ranker, StreamingRanker):
            scores = ranker.scores_from_blocks(labels.stream(self.prob), candidate)
        else:
            scores = ranker.scores(labels.matrix(self.prob), candidate)
        return float(labels.support(checked(scores, (self.m,), ranker)[None])[0] / self.m), driver

    @cached_property
    def chances(self) -> Array:
        """The probability that each row's own outcome was given."""
        return np.where(self.sample.y == 1, self.prob, 1 - self.prob)

    def without(self, row: int) -> Ranking:
        rest = np.delete(np.arange(len(self.prob)), row)
        return Ranking(self.sample.take(rest), self.prob[rest], self.ranker, self.m, self.seed)
