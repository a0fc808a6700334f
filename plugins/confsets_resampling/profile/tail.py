"""The chance of a statistic as extreme as the observed one, at one value of the nuisance."""

from dataclasses import dataclass

from confsets.toolkit import Array


@dataclass(frozen=True, eq=False)
class Tail:
    """A tail probability at a point, and its Monte Carlo standard error.

    Attributes
    ----------
    drift : (n,) array
        The mean of events - means over the tail, which points to where the tail grows.
    jump : float
        How much the probability may leap when the null value moves a little.
    """

    point: Array
    probability: float
    error: float
    drift: Array
    jump: float = 0.0
