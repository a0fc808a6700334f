"""What a method supplies, for `Results` to label, tabulate and draw."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from confsets.core.check import Check
from confsets.toolkit import Array


class ConfidenceSet(ABC):
    """A confidence set for k parameters, in plain arrays. An `alpha` of None is the set's own.

    Attributes
    ----------
    level : float
        The confidence level, 1 - α.
    method : str
        A sentence on how it tests.
    names, estimate, checks
        The k parameters' names, their (k,) estimate, and the fit's diagnostics.
    least_pvalue : float
        The smallest p-value that its tests can give.
    """

    level: float
    method: str
    names: Sequence[str]
    estimate: Array
    checks: Sequence[Check]
    least_pvalue = 0.0

    @abstractmethod
    def pvalue(self, values: Array) -> Array:
        """The p-value of each row of a (G, k) stack."""

    def contains(self, values: Array) -> Array:
        """Whether the set holds each row of a (G, k) stack."""
        return self.pvalue(values) >= 1 - self.level

    @abstractmethod
    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        """The (k, 2) intervals."""

    @abstractmethod
    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        """For each row of matrix @ θ = targets: the estimate, the two bounds and the p-value.

        The alternative lies above the target if `side` is 1, below it if -1, and either way if 0.
        """

    @abstractmethod
    def pvalues(self) -> Array:
        """Each parameter's p-value against zero."""

    @abstractmethod
    def test_jointly(self, matrix: Array, targets: Array) -> float:
        """The p-value of matrix @ θ = targets."""

    @abstractmethod
    def axes(self) -> tuple[Array, Array]:
        """The half-lengths of the ellipsoid that describes it, and its unit directions as rows."""
