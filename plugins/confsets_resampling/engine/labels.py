"""The m label sets of a fit: the observed one, and m - 1 that are drawn under the candidate."""

from functools import cached_property

import numpy as np

from confsets import limits
from confsets.core.ranktest import RankTest
from confsets.errors import OptionError
from confsets.toolkit import Array, number, read_only
from confsets_families.distributions import Bernoulli
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.conditional import Conditional

# The conventional level.
DEFAULT_ALPHA = 0.05
# Numerical: keeps a product such as 0.29 * 100 from being rounded down past its whole value.
ROUNDING = 1e-9


def read_m(m: object) -> int:
    count = int(number("m", m, 1, whole=True))
    limits.enforce("label sets (m)", count, "A few thousand are enough.")
    return count


def top_rank(alpha: float, m: int) -> int:
    r"""The largest rank that the level 1 - α accepts: :math:`q = m - \lfloor \alpha m \rfloor`."""
    rejected = int(alpha * m + ROUNDING)
    if rejected < 1:
        raise OptionError(
            f"With m={m} no test rejects at alpha={alpha:g}. Raise m to at least "
            f"{np.ceil(1 / alpha - ROUNDING):.0f}."
        )
    return max(m - rejected, 1)


class Labels(RankTest):
    r"""The label sets of an exact model, drawn from uniforms that are fixed for the whole fit.

    .. math:: Y_{ij}(\theta) = 1\{U_{ij} < p_\theta(x_j)\}

    Here i is the label set and j the observation. A count is its quantile at the uniform.
    """

    @property
    def are_thresholded(self) -> bool:
        """Whether each label is `uniform < p`, as the engine's fast paths need."""
        return type(self.distribution) is Bernoulli

    def under(self, candidate: Candidate) -> Array:
        """The read-only (m, n) responses."""
        return self.matrix(candidate.prob)

    @cached_property
    def sorted_uniforms(self) -> tuple[Array, Array]:
        """Each observation's uniforms in increasing order, and the label set that each belongs to.

        The first array has -inf before each row and inf after it, so its shape is (n, m + 2).
        """
        thresholds = np.empty((len(self.y), self.m + 2))
        thresholds[:, 0] = -np.inf
        thresholds[:, -1] = np.inf
        set_indices = np.empty((len(self.y), self.m), dtype=np.int32)
        for part, block in self.uniform_blocks():
            # No probability crosses these values, so the observed set keeps its labels.
            block[:, self.position] = np.where(self.y[part] == 1, -1.0, 2.0)
            order = np.argsort(block, axis=1)
            set_indices[part] = order
            thresholds[part, 1:-1] = np.take_along_axis(block, order, axis=1)
        return thresholds, set_indices


class StratifiedLabels(Labels):
    """Label sets that have the observed number of events in each stratum; see `Strata`."""

    are_thresholded = False

    def under(self, candidate: Candidate) -> Array:
        family = candidate.family
        assert isinstance(family, Conditional)
        labels = family.strata.draw(self.uniforms, family.index(candidate.theta[None])[0])
        labels[self.position] = self.y
        return read_only(labels)
