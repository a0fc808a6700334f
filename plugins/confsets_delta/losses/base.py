"""Kernel families made from a loss, or from a distribution."""

from functools import cached_property, partial

from confsets.core.family import Distribution, Link
from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta.additive.fit import AdditiveFit
from confsets_delta.dispersion import fit_counts
from confsets_delta.family import KernelFamily, KernelFit
from confsets_delta.fit import Fit
from confsets_delta.loss import LossFunction
from confsets_delta.options import FitOptions
from confsets_delta.terms.inputs import Inputs


class Loss(LossFunction, KernelFamily):
    """An M-estimator: a convex loss L(y, t), smooth in t. Write `value` and `derivatives`.

    Set `link_function` if the mean to report is not t itself.

    Examples
    --------
    >>> import numpy as np
    >>> import confsets as cs
    >>> from confsets_delta import Loss
    >>> class PseudoHuber(Loss):
    ...     def value(self, y, t):
    ...         return np.hypot(1, y - t)
    ...     def derivatives(self, y, t):
    ...         return (t - y) / np.hypot(1, y - t), np.hypot(1, y - t) ** -3
    >>> x = np.linspace(0, 5, 50)
    >>> y = 2 * x + np.random.default_rng(0).standard_cauchy(50)
    >>> cs.KernelModel(y, x, family=PseudoHuber()).fit().params.round(1)
    x1    1.8
    dtype: float64
    """

    def fit(self, sample: Sample, options: FitOptions) -> KernelFit:
        self.validate(sample.y, sample.response.name)
        fit = partial(AdditiveFit if isinstance(sample.design, Inputs) else Fit, options=options)
        if sample.response.counted and self.exact_variance:
            return fit_counts(self, sample, fit)
        return fit(self if sample.importance is None else self.dispersed(), sample)


class Likelihood(Loss):
    r"""A negative log-likelihood in the natural parameter t. Set `distribution`; the rest follows.


    .. math::

        L = -\log p(y \mid t), \qquad L' = \mu(t) - y, \qquad L'' = V\bigl(\mu(t)\bigr)

    Examples
    --------
    >>> import confsets as cs
    >>> from confsets_delta import Likelihood
    >>> class Counts(Likelihood):
    ...     distribution = cs.family("poisson").distribution
    >>> cases = [1, 0, 3, 2, 6, 5, 11, 14, 22, 30]
    >>> cs.KernelModel(cases, range(10), family=Counts()).fit().predict([8]).round()
    array([21.])
    """

    distribution: Distribution

    @cached_property
    def link_function(self) -> Link:  # type: ignore[override]
        return self.distribution.canonical_link

    @cached_property
    def binary(self) -> bool:  # type: ignore[override]
        return self.distribution.binary

    def value(self, y: Array, t: Array) -> Array:
        return -self.distribution.canonical_log_density(y, t)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        mean = self.mean(t)
        return mean - y, self.distribution.variance(mean)


def require_both_labels(y: Array, name: str) -> None:
    if y.min() == y.max():
        raise DataError(
            f"The response {name!r} has only one of its two values, so a kernel fit has no "
            "optimum. ExactModel gives bounds for such data."
        )
