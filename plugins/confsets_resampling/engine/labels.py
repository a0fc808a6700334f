"""The m label sets of a fit: the observed one, and m - 1 that follow the candidate."""

from functools import cached_property

import numpy as np

from confsets import limits
from confsets.core.ranktest import RankTest
from confsets.errors import OptionError
from confsets.toolkit import Array, number, read_only
from confsets_families.distributions import Bernoulli
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.conditional import Conditional


def read_m(m: object) -> int:
    count = int(number("m", m, 1, whole=True))
    limits.enforce("label sets (m)", count, "A few thousand are enough.")
    return count


def top_rank(alpha: float, m: int) -> int:
    """q, the largest rank that the level 1 - alpha accepts."""
    rejected = int(alpha * m + 1e-9)  # 0.18 * 1000 falls just short of 180
    if rejected < 1:
        raise OptionError(
            f"With m={m} no test rejects at alpha={alpha:g}. Raise m to at least "
            f"{np.ceil(1 / alpha - 1e-9):.0f}."
        )
    return max(m - rejected, 1)


class Labels(RankTest):
    """The rank test of an exact model."""

    @property
    def turn_singly(self) -> bool:
        """Whether each label is `uniform < p`, as the engine's fast paths need."""
        return type(self.distribution) is Bernoulli

    def under(self, candidate: Candidate) -> Array:
        """The read-only (m, n) responses."""
        return self.matrix(candidate.prob)

    @cached_property
    def ladder(self) -> tuple[Array, Array]:
        """Each observation's uniforms in rising order, and the label set that owns each.

        The uniforms are fenced by -inf and inf.
        """
        rungs = np.empty((len(self.y), self.m + 2))
        rungs[:, 0], rungs[:, -1] = -np.inf, np.inf
        owners = np.empty((len(self.y), self.m), dtype=np.int32)
        for part, block in self.uniform_blocks():
            # No probability passes these, so the observed set keeps its labels.
            block[:, self.position] = np.where(self.y[part] == 1, -1.0, 2.0)
            owners[part] = order = np.argsort(block, axis=1)
            rungs[part, 1:-1] = np.take_along_axis(block, order, axis=1)
        return rungs, owners


class StratifiedLabels(Labels):
    """Every set has the observed number of events in each stratum."""

    turn_singly = False

    def under(self, candidate: Candidate) -> Array:
        family = candidate.family
        assert isinstance(family, Conditional)
        labels = family.strata.draw(self.uniforms, family.index(candidate.theta[None])[0])
        labels[self.position] = self.y
        return read_only(labels)
