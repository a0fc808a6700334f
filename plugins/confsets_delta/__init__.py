"""Regularized kernel fits and their delta-method inference (Hable 2012)."""

from confsets.core.functional import Functional
from confsets.core.hookspecs import hookimpl
from confsets_delta.family import KernelFamily
from confsets_delta.functionals import averages, integrals, pointwise, rkhs
from confsets_delta.losses import likelihoods, m_estimators, positive
from confsets_delta.losses.base import Likelihood, Loss

__all__ = ["Likelihood", "Loss"]


@hookimpl
def confsets_families() -> dict[str, type[KernelFamily]]:
    return {
        "squared": likelihoods.Squared,
        "logcosh": m_estimators.LogCosh,
        "logistic": likelihoods.Logistic,
        "poisson": likelihoods.Poisson,
        "negative-binomial": positive.NegativeBinomial,
        "gamma": positive.Gamma,
        "tweedie": positive.Tweedie,
        "smooth-hinge": m_estimators.SmoothHinge,
        "smooth-epsilon": m_estimators.SmoothEpsilon,
        "smooth-pinball": m_estimators.SmoothPinball,
    }


@hookimpl
def confsets_functionals() -> dict[str, type[Functional]]:
    return {
        "values": pointwise.Values,
        "gradient": pointwise.Gradient,
        "contrast": pointwise.Contrast,
        "integral": integrals.Integral,
        "l2-norm": integrals.L2Norm,
        "inner-product": rkhs.InnerProduct,
        "rkhs-norm": rkhs.RkhsNorm,
        "average-slopes": averages.AverageSlopes,
        "partial-dependence": averages.PartialDependence,
    }
