"""The checks on a kernel fit."""

import numpy as np

from confsets.core.check import Check, verdict
from confsets.core.kernel import Kernel
from confsets_delta.covariance.estimator import Optimum
from confsets_delta.design.grid import Grid
from confsets_delta.design.layout import Layout
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.smoothing.tuning import Tuned

# The thresholds of this module only decide warnings, and are judgements.
FEW_CLUSTERS = 10
# A fit nearly interpolates past this many edf a row, and a row sets its own fit past this leverage.
MAX_EDF_SHARE = 0.75
MAX_LEVERAGE = 0.98
# The limited rank may lose this share of one more than the edf.
MAX_OMITTED_SHARE = 0.1


def of_fit(optimum: Optimum) -> list[Check]:
    """The checks that suit any features."""
    function, solution, leverages = optimum.function, optimum.solution, optimum.leverages
    sample, edf = function.sample, optimum.edf
    checks = [
        Check(
            "convergence", solution.steps, "Newton steps taken; a fit that fails raises an error."
        ),
        verdict(
            "effective degrees of freedom",
            edf,
            edf < MAX_EDF_SHARE * sample.nobs,
            "About how many parameters the fit uses.",
            "The fit nearly interpolates the data, so the residuals say little about the noise.",
        ),
        verdict(
            "leverage",
            float(leverages.max()),
            leverages.max() < MAX_LEVERAGE,
            "The largest pull of a row on its own fitted value.",
            "Some row sets its own fitted value; the intervals near it rest on that row alone.",
        ),
    ]
    if sample.groups is not None:
        count = int(sample.groups.max()) + 1
        trouble_text = "So few clusters give a poor estimate of the covariance."
        checks.append(
            verdict("clusters", count, count >= FEW_CLUSTERS, "Independent units.", trouble_text)
        )
    return checks


def kernel_smoothness(kernel: Kernel, inputs: int) -> Check:
    """Hable's Assumption 3.1: the kernel has more than d/2 continuous derivatives."""
    return verdict(
        "kernel smoothness",
        kernel.smoothness,
        kernel.smoothness > max(inputs / 2, 0.5),
        "The kernel is smooth enough for the theory.",
        "The theory needs a smoother kernel for this many inputs; use 'gaussian'.",
    )


def of_kernel(optimum: Optimum, layout: Layout, tuned: Tuned | None) -> list[Check]:
    """Those of one kernel over all the inputs."""
    function = optimum.function
    assert isinstance(function, Expansion)
    sample, kernel = function.sample, function.kernel
    signal = float(function.weights @ optimum.solution.curvature) / optimum.ridge
    edf = optimum.edf
    omitted = min(layout.left_out * signal, sample.nobs - edf)
    checks = [
        Check("rank", function.factor.rank, "The number of features that stand for the kernel."),
        verdict(
            "rank: left out",
            omitted,
            omitted < MAX_OMITTED_SHARE * (edf + 1),
            "At most this many effective degrees of freedom are lost to the limited rank.",
            f"The limited rank may lose up to {omitted:.3g} effective degrees of freedom, so the "
            "fit is smoother than asked for. Raise max_rank.",
        ),
        kernel_smoothness(kernel, sample.X.shape[1]),
    ]
    if isinstance(layout.rows, Grid):
        meaning = "A bound, in standard errors, on what interpolating from a grid moves the fit."
        error = np.sqrt(layout.interpolation * (tuned.signal if tuned else signal) / edf)
        checks.append(Check("interpolation error", float(error), meaning))
    if tuned:
        checks.append(_tuning_range(tuned))
    return checks


def _tuning_range(tuned: Tuned) -> Check:
    edge, trouble = "no", ""
    if tuned.optimum.at_edge:
        edge = "no noise"
        trouble = "The response shows no noise, so the intervals are as narrow as rounding."
    elif tuned.too_narrow:
        edge = "narrowest"
        trouble = (
            "A bandwidth is at the edge of its range: the function may vary faster than the data "
            "can show."
        )
    fine = "The tuning ended inside its range."
    return verdict("tuning at the edge", edge, not trouble, fine, trouble)
