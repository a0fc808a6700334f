"""The checks on a kernel fit."""

import numpy as np

from confsets.core.check import Check, verdict
from confsets.core.kernel import Kernel
from confsets_delta.covariance.estimator import Optimum
from confsets_delta.design.grid import Grid
from confsets_delta.design.layout import Layout
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.smoothing.rounds import Tuned

FEW_CLUSTERS = 10


def of_fit(optimum: Optimum) -> list[Check]:
    """The checks that suit any features."""
    function, found, leverages = optimum.function, optimum.solution, optimum.leverages
    sample, edf = function.sample, optimum.edf
    checks = [
        Check("convergence", found.steps, "Newton steps taken; a fit that fails raises an error."),
        verdict(
            "effective degrees of freedom",
            edf,
            edf < 0.75 * sample.nobs,
            "About how many parameters the fit uses.",
            "The fit nearly interpolates the data, so the residuals say little about the noise.",
        ),
        verdict(
            "leverage",
            float(leverages.max()),
            leverages.max() < 0.98,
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
    signal = float(function.weights @ optimum.solution.second) / optimum.ridge
    edf = optimum.edf
    omitted = min(layout.left_out * signal, sample.nobs - edf)
    checks = [
        Check("rank", function.factor.rank, "The number of features that stand for the kernel."),
        verdict(
            "rank: left out",
            omitted,
            omitted < 0.1 * edf + 0.1,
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
        edge = "no noise" if tuned.peak.at_edge else "narrowest" * tuned.too_narrow
        trouble = {
            "no noise": "The response shows no noise, so the intervals are as narrow as rounding.",
            "narrowest": "A bandwidth is at the edge of its range: the function may vary faster "
            "than the data can show.",
        }
        fine = "The tuning ended inside its range."
        checks.append(
            verdict("tuning at the edge", edge or "no", not edge, fine, trouble.get(edge, ""))
        )
    return checks
