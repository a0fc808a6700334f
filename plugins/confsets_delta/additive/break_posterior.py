"""The posterior over one curve with no break, or with a hinge or a step at any of some places.

In coordinates where the noise is white and the unpenalised columns are gone, let the curve's
features have the eigenvalues eₖ, and products bₖ with the response z and aₖ with a shape h. At the
ridge ρ, adding h with the prior variance g is a rank-one update:

    s = hᵀh - Σ aₖ² / (eₖ + ρ),   t = hᵀz - Σ aₖbₖ / (eₖ + ρ),
    2 log Bayes factor = t² / (s + 1/g) - log(1 + gs).

The ridge is summed over too, since a break lets the rest of the curve be far smoother.
"""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.break_rows import Bins
from confsets_delta.additive.reml import FLOOR
from confsets_delta.additive.ridges import WEAK_DEVIATION

# The prior probability of a break.
PRIOR = 0.5
# A jump's prior deviation, in those of a row about the straight line. A kink turns by as much in
# one deviation of the input. Before a link it is at most the weak prior's.
SIZE = 2.0
# The curve's signals that are summed over.
SIGNALS = np.exp(np.arange(-2.0, 26.0, 1.4))


@dataclass(frozen=True, eq=False)
class Scale:
    """Sets the shapes' prior variances, from `count` rows with this total `precision`.

    `units` are the shapes' variances over a jump's.
    """

    count: float
    precision: float
    units: Array
    linked: bool

    def variances(self, bend: float) -> Array:
        """`bend` is the whitened response's sum of squares about the line."""
        variance = SIZE**2 * (self.count + bend) / self.precision
        return self.units * (min(variance, WEAK_DEVIATION**2) if self.linked else variance)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each shape's probability and, given it, its coefficient, whose prior has `variances`.

    Attributes
    ----------
    shapes : (q, c) array
        With the unpenalised columns projected out.
    smoother : (q, k) array
        S such that SSᵀ fits the curve, at `ridge`.
    ridge, broken_ridge : float
        That of the curve's prior variance, averaged over a break and none; and that with a break.
    """

    probabilities: Array
    sizes: Array
    variances: Array
    shapes: Array
    smoother: Array
    ridge: float
    broken_ridge: float

    @classmethod
    def of(cls, bins: Bins, fixed: Array, prior: Array, scale: Scale) -> Posterior:
        """`fixed` are the unpenalised columns, and `prior` sums to 1 over the shapes."""
        basis, tiny = np.linalg.qr(fixed)[0], np.finfo(float).tiny
        z, curve, shapes = (
            v - basis @ (basis.T @ v) for v in (bins.response, bins.curve, bins.shapes)
        )
        eigenvalues, eigenvectors = np.linalg.eigh(curve.T @ curve)
        eigenvalues, curve = eigenvalues.clip(np.finfo(float).eps ** 4), curve @ eigenvectors
        ridges = eigenvalues @ eigenvalues / eigenvalues.sum() / SIGNALS
        inverses, a, b = 1 / (eigenvalues + ridges[:, None]), curve.T @ shapes, z @ curve
        costs = np.log1p(eigenvalues / ridges[:, None]).sum(axis=1) + FLOOR / SIGNALS
        smooth = (inverses @ b**2 - costs) / 2

        variances = scale.variances(z @ z)
        s = np.maximum(np.einsum("ij,ij->j", shapes, shapes) - inverses @ a**2, 0) + 1 / variances
        t = z @ shapes - (inverses * b) @ a
        broken = smooth[:, None] + (t**2 / s - np.log(variances * s)) / 2
        broken[:, prior == 0] = -np.inf
        top = max(broken.max(), smooth.max())
        odds = np.exp(broken - top) * (PRIOR * prior)
        each = odds.sum(axis=0)
        shares = np.array([each.sum(), (1 - PRIOR) * np.exp(smooth - top).sum()])
        sizes = (odds * t / s).sum(axis=0) / (each + tiny)
        likeliest = ridges[[odds.sum(axis=1).argmax(), smooth.argmax()]]
        ridge = shares.sum() / (shares @ (1 / likeliest))
        smoother = curve / np.sqrt(eigenvalues + ridge)
        return cls(each / shares.sum(), sizes, variances, shapes, smoother, ridge, likeliest[0])

    @property
    def probability(self) -> float:
        return float(self.probabilities.sum())

    @property
    def mean(self) -> Array:
        """The weights on the shapes in the posterior mean."""
        return np.asarray(self.probabilities * self.sizes)

    def rough(self, values: Array) -> Array:
        """What the curve leaves of these values."""
        return np.asarray(values - self.smoother @ (self.smoother.T @ values))
