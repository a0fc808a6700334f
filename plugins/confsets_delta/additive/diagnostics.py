"""The checks on a sum of terms."""

import numpy as np
lazy from scipy.linalg import solve_triangular

from confsets.core.check import Check, verdict
from confsets.errors import listed
from confsets.toolkit import Array
from confsets_delta.additive import ridges
from confsets_delta.additive.tuning import Tuning
from confsets_delta.diagnostics import kernel_smoothness
from confsets_delta.terms.blocks import Linear, Smooth
from confsets_delta.terms.structure import Structure

# A coefficient that the faint ridge holds by more than this share is not estimable.
ALIASED = 1e-4
BENT = 8
# A smooth has used up its features at this share of them, if that is also this many edf.
USED_UP, FLEXIBLE = 0.85, 20
# With fewer binary rows than this for each level, the other log-odds are a tenth too large or more.
SHORT_PANEL = 10
# A fit that leaves less than this share of the sum of squares has found no noise.
SILENT = 1e-12


def of_terms(tuning: Tuning, structure: Structure) -> list[Check]:
    rows, names = tuning.rows, structure.design.names
    owners = {
        b: t.name for t in reversed(structure.terms) for b in (*t.linear, t.smooth, *t.irregular)
    }
    places = [b for b, block in enumerate(rows.blocks) if block in tuning.running]
    running = list(dict.fromkeys(owners[b] for b in places))
    smooths = [(b, block) for b, block in enumerate(rows.blocks) if isinstance(block, Smooth)]
    full = [
        owners.get(b, "the interactions")
        for b, block in smooths
        if tuning.edf[block] > max(USED_UP * block.count, FLEXIBLE)
    ]
    # A curve that bends this much is plainly seen, though it could stand in for its own line.
    bent = [t for t in structure.terms if t.smooth and tuning.edf[rows.blocks[t.smooth]] > BENT]
    aliased = [owners[b] for b in _aliased(tuning) if all(b not in t.linear for t in bent)]
    checks = [
        Check("rank", sum(block.count for _, block in smooths), "The smooth terms' features."),
        verdict(
            "rank: used up",
            listed(full) or "no",
            not full,
            "Each smooth term has features to spare.",
            f"The fit uses nearly all the features of {listed(full)}, so it may be too smooth "
            "there. Raise max_rank.",
        ),
        verdict(
            "separation",
            listed(running) or "no",
            not running,
            "No coefficient runs off to infinity.",
            f"Some effects of {listed(running)} have no finite estimate, as for a level with no "
            "events. They get a weak normal prior, on which their intervals rest.",
        ),
        verdict(
            "aliased terms",
            listed(aliased) or "no",
            not aliased,
            "The data tell each term from the others.",
            f"The data cannot tell {listed(aliased)} from the other terms, so the intervals for "
            "their effects are vast. Leave a term out, or put a factor in re().",
        ),
    ]
    silent = tuning.unexplained < SILENT and not tuning.loss.exact_variance
    trouble = "The response shows no noise, so the intervals are as narrow as rounding."
    fine = "The tuning ended inside its range."
    checks.append(
        verdict("tuning at the edge", "no noise" if silent else "no", not silent, fine, trouble)
    )
    searched = [block for _, block in smooths if block.knots is None]
    if searched:
        roughest = min(searched, key=lambda block: block.kernel.smoothness - len(block.columns) / 2)
        checks.append(kernel_smoothness(roughest.kernel, len(roughest.coordinates.columns)))
    levels = max(
        (b.count for b in rows.blocks if isinstance(b, Linear) and not b.penalised), default=0
    )
    if tuning.loss.exact_variance and levels > ridges.MANY_LEVELS:
        each = tuning.sample.nobs / levels
        trouble = (
            "With so few binary rows for each level, log-odds are overstated and their intervals "
            "cover too seldom. Average slopes and effects suffer far less."
        )
        fine = "Each level has enough rows."
        checks.append(verdict("rows a level", each, each >= SHORT_PANEL, fine, trouble))
    warped = {j for _, block in smooths for j in block.coordinates.warps if j < len(names)}
    if warped:
        meaning = (
            "These inputs have a long tail or far values, along which their curves are smoother."
        )
        checks.append(Check("warped inputs", ", ".join(names[j] for j in sorted(warped)), meaning))
    return checks


def _aliased(tuning: Tuning) -> list[int]:
    """The blocks with a slope, or a difference between levels, that only the faint ridge fixes."""
    rows, found = tuning.rows, []
    main = [
        b
        for b, k in enumerate(rows.blocks)
        if isinstance(k, Linear) and len(k.columns) == 1 and not k.penalised
    ]
    contrasts = np.zeros((len(main), rows.count))
    for contrast, b in zip(contrasts, main, strict=True):
        weights = np.cos(np.arange(rows.blocks[b].count) ** 2.0)  # any that tell the levels apart
        contrast[rows.spans[b]] = weights - weights.mean() * (len(weights) > 1)
    whitened = solve_triangular(tuning.root, contrasts.T, lower=True, check_finite=False)
    alone: Array = contrasts**2 @ (1 / np.maximum(tuning.gram.diagonal(), 1e-300))
    for b, variance, least in zip(main, (whitened**2).sum(axis=0), alone, strict=True):
        shared = any(
            set(rows.blocks[b].columns) < set(k.columns)
            for k in rows.blocks
            if isinstance(k, Linear) and not k.penalised
        )
        if variance * ridges.FAINT > ALIASED * least and not shared:
            found.append(b)
    return found
