"""The probability of a statistic as extreme as the observed one, at one value of the nuisance."""

from dataclasses import dataclass

from confsets.toolkit import Array


@dataclass(frozen=True, eq=False)
class Tail:
    r"""The tail probability :math:`\pi(\theta) = P_\theta\{T(Y) \ge T(y)\}` at one θ.

    Attributes
    ----------
    point : (k,) array
        θ, in the coordinates of the penalised likelihood.
    probability : float
    error : float
        Its Monte Carlo standard error; 0 if the outcomes were enumerated.
    gradient : (n,) array
        :math:`E_\theta[(Y - \mu)\, 1\{T(Y) \ge T(y)\}]`, the derivative of the probability with
        respect to the cells' natural parameters.
    jump : float
        The largest probability of an outcome just outside the tail. The tail probability can jump
        by that much when the null value moves a little.
    """

    point: Array
    probability: float
    error: float
    gradient: Array
    jump: float = 0.0
