"""The posterior over one curve with no break, or with a hinge or a step at any of some places."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.break_rows import Bins
from confsets_delta.additive.reml import PRIOR_WEIGHT
from confsets_delta.additive.ridges import WEAK_PRIOR_SD

# The prior probability of a break. Calibrated on kernel_problems.py.
PRIOR = 0.5
# A jump's prior deviation, in those of a row about the straight line. A kink turns by as much in
# one deviation of the input. Before a link it is at most the weak prior's. Calibrated on
# kernel_problems.py.
SIZE = 2.0
# The grid of the curve's signals that is summed over: from a line to an interpolant.
SIGNALS = np.exp(np.arange(-2.0, 26.0, 1.4))


@dataclass(frozen=True, eq=False)
class SizePrior:
    """Sets the shapes' prior variances, from `count` rows with this total `precision`.

    `units` are the shapes' variances over a jump's.
    """

    count: float
    precision: float
    units: Array
    linked: bool

    def variances(self, residual_ss: float) -> Array:
        """`residual_ss` is the whitened response's sum of squares about the line."""
        variance = SIZE**2 * (self.count + residual_ss) / self.precision
        return self.units * (min(variance, WEAK_PRIOR_SD**2) if self.linked else variance)


@dataclass(frozen=True, eq=False)
class Posterior:
    r"""Each shape's probability and, given it, its coefficient, whose prior has `variances`.

    In coordinates where the noise is white and the unpenalised columns are gone, let the curve's
    features have the eigenvalues eₖ, and the products bₖ with the response z and aₖ with a shape h.
    At the ridge ρ, adding h with the prior variance g is a rank-one update:


    .. math::

        s = \frac{1}{g} + h^\top h - \sum_k \frac{a_k^2}{e_k + \rho}, \qquad t = h^\top z - \sum_k
        \frac{a_k b_k}{e_k + \rho}

        2 \log \text{Bayes factor} = \frac{t^2}{s} - \log(g s), \qquad \text{size} = \frac{t}{s}

    The ridge is summed over too, since a break lets the rest of the curve be far smoother.

    Attributes
    ----------
    shapes : (q, c) array
        With the unpenalised columns projected out.
    smoother : (q, k) array
        S such that SSᵀ fits the curve, at `ridge`.
    ridge, ridge_given_break : float
        The ridge at the curve's prior variance averaged over a break and none; and given a break.
    """

    probabilities: Array
    sizes: Array
    variances: Array
    shapes: Array
    smoother: Array
    ridge: float
    ridge_given_break: float

    @classmethod
    def of(cls, bins: Bins, fixed: Array, prior: Array, size_prior: SizePrior) -> Posterior:
        """`fixed` are the unpenalised columns, and `prior` sums to 1 over the shapes."""
        basis = np.linalg.qr(fixed)[0]
        z, curve, shapes = (
            v - basis @ (basis.T @ v) for v in (bins.response, bins.curve, bins.shapes)
        )
        eigenvalues, eigenvectors = np.linalg.eigh(curve.T @ curve)
        eigenvalues = eigenvalues.clip(np.finfo(float).eps ** 4)
        curve = curve @ eigenvectors
        a = curve.T @ shapes
        b = z @ curve

        # Log marginal likelihoods with no break: one for each ridge.
        ridges = eigenvalues @ eigenvalues / eigenvalues.sum() / SIGNALS
        inverses = 1 / (eigenvalues + ridges[:, None])
        complexity = np.log1p(eigenvalues / ridges[:, None]).sum(axis=1) + PRIOR_WEIGHT / SIGNALS
        smooth = (inverses @ b**2 - complexity) / 2

        # The same with a break: one for each ridge and shape.
        variances = size_prior.variances(z @ z)
        s = np.maximum(np.einsum("ij,ij->j", shapes, shapes) - inverses @ a**2, 0) + 1 / variances
        t = z @ shapes - (inverses * b) @ a
        broken = smooth[:, None] + (t**2 / s - np.log(variances * s)) / 2
        broken[:, prior == 0] = -np.inf

        largest = max(broken.max(), smooth.max())
        masses = np.exp(broken - largest) * (PRIOR * prior)
        by_shape = masses.sum(axis=0)
        break_and_none = np.array([by_shape.sum(), (1 - PRIOR) * np.exp(smooth - largest).sum()])
        total = break_and_none.sum()
        sizes = (masses * t / s).sum(axis=0) / (by_shape + np.finfo(float).tiny)
        likeliest = ridges[[masses.sum(axis=1).argmax(), smooth.argmax()]]
        ridge = total / (break_and_none @ (1 / likeliest))
        smoother = curve / np.sqrt(eigenvalues + ridge)
        return cls(by_shape / total, sizes, variances, shapes, smoother, ridge, likeliest[0])

    @property
    def probability(self) -> float:
        return float(self.probabilities.sum())

    @property
    def mean(self) -> Array:
        """The weights on the shapes in the posterior mean."""
        return np.asarray(self.probabilities * self.sizes)

    def residuals(self, values: Array) -> Array:
        """What the curve leaves of these values."""
        return np.asarray(values - self.smoother @ (self.smoother.T @ values))
