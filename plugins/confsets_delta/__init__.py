"""Regularized kernel fits and their delta-method inference (Hable 2012)."""

import confsets as cs
from confsets_delta import losses
from confsets_delta.family import Loss
from confsets_delta.functionals import averages, integrals, pointwise, rkhs

__all__ = ["Loss"]


@cs.hookimpl
def confsets_families() -> dict[str, type[cs.KernelFamily]]:
    return {
        "squared": losses.Squared,
        "logcosh": losses.LogCosh,
        "logistic": losses.Logistic,
        "poisson": losses.Poisson,
        "smooth-hinge": losses.SmoothHinge,
        "smooth-epsilon": losses.SmoothEpsilon,
        "smooth-pinball": losses.SmoothPinball,
    }


@cs.hookimpl
def confsets_functionals() -> dict[str, type[cs.Functional]]:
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
