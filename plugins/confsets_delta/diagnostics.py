"""The checks on a kernel fit and on each of its functionals."""

import numpy as np

from confsets.core.check import Check
from confsets.toolkit import Array
from confsets_delta.design.grid import Grid
from confsets_delta.design.layout import Layout
from confsets_delta.design.warp import Warped
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.smoothing.rounds import Tuned
from confsets_delta.solver import Solution

FEW_CLUSTERS = 10


def _check(name: str, value: float | str, ok: object, fine: str, trouble: str) -> Check:
    return Check(name, value, fine if ok else trouble, bool(ok))


def of_fit(
    function: Expansion,
    layout: Layout,
    found: Solution,
    leverages: Array,
    ridge: float,
    tuned: Tuned | None,
) -> list[Check]:
    sample, kernel = function.sample, function.kernel
    signal = float(function.weights @ found.second) / ridge
    edf = float(function.weights @ leverages)
    omitted = min(layout.left_out * signal, sample.nobs - edf)
    checks = [
        Check("convergence", found.steps, "Newton steps taken; a fit that fails raises an error."),
        _check(
            "effective degrees of freedom",
            edf,
            edf < 0.75 * sample.nobs,
            "About how many parameters the fit uses.",
            "The fit nearly interpolates the data, so the residuals say little about the noise.",
        ),
        _check(
            "leverage",
            float(leverages.max()),
            leverages.max() < 0.98,
            "The largest pull of a row on its own fitted value.",
            "Some row sets its own fitted value; the intervals near it rest on that row alone.",
        ),
        Check("rank", function.factor.rank, "The number of features that stand for the kernel."),
        _check(
            "rank: left out",
            omitted,
            omitted < 0.1 * edf + 0.1,
            "At most this many effective degrees of freedom are lost to the limited rank.",
            f"The limited rank may lose up to {omitted:.3g} effective degrees of freedom, so the "
            "fit is smoother than asked for. Raise max_rank.",
        ),
        _check(
            "kernel smoothness",
            kernel.smoothness,
            kernel.smoothness > max(sample.X.shape[1] / 2, 0.5),
            "The kernel is smooth enough for the theory.",
            "The theory needs a smoother kernel for this many inputs; use 'gaussian'.",
        ),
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
            _check("tuning at the edge", edge or "no", not edge, fine, trouble.get(edge, ""))
        )
    if isinstance(kernel, Warped):
        names = ", ".join(sample.design.names[j] for j in kernel.warp.columns)
        meaning = (
            "These inputs are skewed, so the bandwidth grows along the tail from the one shown."
        )
        checks.append(Check("warped inputs", names, meaning))
    if sample.response.counted and sample.groups is None and function.loss.exact_variance:
        checks.append(_dispersion(function, found, edf))
    if sample.groups is not None:
        count = int(sample.groups.max()) + 1
        trouble_text = "So few clusters give a poor estimate of the covariance."
        checks.append(
            _check("clusters", count, count >= FEW_CLUSTERS, "Independent units.", trouble_text)
        )
    return checks


def _dispersion(function: Expansion, found: Solution, edf: float) -> Check:
    """Pearson's statistic over the rows of counts. A fit can also hide the excess by chasing it."""
    from scipy.special import chdtrc

    assert function.sample.rows is not None
    rows = np.unique(function.sample.rows, return_inverse=True)[1]
    gaps, variances = (np.bincount(rows, function.weights * v) for v in (found.first, found.second))
    pearson, df = float((gaps**2 / (variances + 1e-9)).sum()), max(len(gaps) - edf, 1.0)
    return _check(
        "dispersion",
        pearson / df,
        chdtrc(df, pearson) > 0.001 and edf < max(0.5 * len(gaps), 12),
        "The counts vary about as much as independent trials would.",
        "The counts vary more than independent trials would. If a row's trials belong together, "
        "pass fit(groups=...) with one label a row.",
    )


def of_functional(linear: Linearisation, function: Expansion) -> list[Check]:
    # The representers at the inputs are Φ Dᵀ, and Φ has full column rank: D decides.
    sizes = np.linalg.norm(linear.derivative, axis=1, keepdims=True)
    unit = linear.derivative / np.where(sizes > 0, sizes, 1)
    gram = unit @ unit.T if len(unit) < unit.shape[1] else unit.T @ unit
    rank = int(np.count_nonzero(np.linalg.eigvalsh(gram) > 1e-12))
    checks = [
        _check(
            "rank condition (10)",
            f"{rank} of {len(unit)}",
            rank == len(unit),
            "The data move each value separately, as the paper's condition (10) asks.",
            "The values depend on one another through the fit, so the joint set is flat. Intervals "
            "and bands are not affected.",
        )
    ]
    if linear.points is not None:
        box = function.box
        outside = int(((linear.points < box[0]) | (linear.points > box[1])).any(axis=1).sum())
        reliance = "rest on the fitted prior" if function.has_prior else "ignore the bias"
        trouble = f"{outside} of the points lie outside the data, where the intervals {reliance}."
        fine = "Every point lies within the range of the data."
        checks.append(_check("outside the data", outside, not outside, fine, trouble))
    return checks
