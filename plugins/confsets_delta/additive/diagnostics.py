"""The checks on a sum of terms."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.linalg import solve_triangular

from confsets.core.check import Check, verdict
from confsets.errors import listed
from confsets.toolkit import Array
from confsets_delta.additive import ridges
from confsets_delta.additive.tuning import Tuning
from confsets_delta.diagnostics import kernel_smoothness
from confsets_delta.linalg import TINY
from confsets_delta.terms.blocks import Linear, Smooth
from confsets_delta.terms.structure import Structure

# The thresholds of this module only decide warnings, and are judgements.
# A coefficient is not estimable if the ridge `ridges.JITTER` gives more than this share of its
# precision.
ALIASED = 1e-4
# A curve with this many edf is clearly identified, though it could stand in for its own line.
CLEARLY_CURVED_EDF = 8
# A smooth has used up its features at this share of them, if that is also this many edf.
USED_UP_SHARE = 0.85
USED_UP_EDF = 20
# With fewer binary rows than this for each level, the other log-odds are a tenth too large or more.
SHORT_PANEL = 10
# A fit that leaves less than this share of the sum of squares has found no noise.
NO_NOISE = 1e-12

# The name of the term that owns each block, by the block's position.
Owners = dict[int | None, str]


def of_terms(tuning: Tuning, structure: Structure) -> list[Check]:
    """The rows of `diagnostics` that only a sum of terms has."""
    owners: Owners = {}
    for term in reversed(structure.terms):
        owners |= dict.fromkeys((*term.linear, term.smooth, *term.irregular), term.name)
    smooths = {b: block for b, block in enumerate(tuning.rows.blocks) if isinstance(block, Smooth)}
    return [
        Check(
            "rank", sum(block.count for block in smooths.values()), "The smooth terms' features."
        ),
        _rank_used_up(tuning, smooths, owners),
        _separation(tuning, owners),
        _aliasing(tuning, structure, owners),
        _noise(tuning),
        *_smoothness(smooths),
        *_panel_length(tuning),
        *_warps(smooths, structure.design.names),
    ]


def _rank_used_up(tuning: Tuning, smooths: dict[int, Smooth], owners: Owners) -> Check:
    full = [
        owners.get(b, "the interactions")
        for b, block in smooths.items()
        if tuning.edf[block] > max(USED_UP_SHARE * block.count, USED_UP_EDF)
    ]
    return verdict(
        "rank: used up",
        listed(full) or "no",
        not full,
        "Each smooth term has features to spare.",
        f"The fit uses nearly all the features of {listed(full)}, so it may be too smooth "
        "there. Raise max_rank.",
    )


def _separation(tuning: Tuning, owners: Owners) -> Check:
    places = [b for b, block in enumerate(tuning.rows.blocks) if block in tuning.diverging]
    diverging = list(dict.fromkeys(owners[b] for b in places))
    return verdict(
        "separation",
        listed(diverging) or "no",
        not diverging,
        "No coefficient runs off to infinity.",
        f"Some effects of {listed(diverging)} have no finite estimate, as for a level with no "
        "events. They get a weak normal prior, on which their intervals rest.",
    )


def _aliasing(tuning: Tuning, structure: Structure, owners: Owners) -> Check:
    exempt: set[int] = set()
    for term in structure.terms:
        if term.smooth and tuning.edf[tuning.rows.blocks[term.smooth]] > CLEARLY_CURVED_EDF:
            exempt.update(term.linear)
    aliased = [owners[b] for b in _aliased(tuning) if b not in exempt]
    return verdict(
        "aliased terms",
        listed(aliased) or "no",
        not aliased,
        "The data tell each term from the others.",
        f"The data cannot tell {listed(aliased)} from the other terms, so the intervals for "
        "their effects are vast. Leave a term out, or put a factor in re().",
    )


def _noise(tuning: Tuning) -> Check:
    noiseless = tuning.unexplained < NO_NOISE and not tuning.loss.exact_variance
    return verdict(
        "tuning at the edge",
        "no noise" if noiseless else "no",
        not noiseless,
        "The tuning ended inside its range.",
        "The response shows no noise, so the intervals are as narrow as rounding.",
    )


def _smoothness(smooths: dict[int, Smooth]) -> list[Check]:
    kernels = [block for block in smooths.values() if block.knots is None]
    if not kernels:
        return []
    roughest = min(kernels, key=lambda block: block.kernel.smoothness - len(block.columns) / 2)
    return [kernel_smoothness(roughest.kernel, len(roughest.coordinates.columns))]


def _panel_length(tuning: Tuning) -> list[Check]:
    levels = max((block.count for block in _fixed_effects(tuning).values()), default=0)
    if not (tuning.loss.exact_variance and levels > ridges.MANY_LEVELS):
        return []
    each = tuning.sample.nobs / levels
    trouble = (
        "With so few binary rows for each level, log-odds are overstated and their intervals "
        "cover too seldom. Average slopes and effects suffer far less."
    )
    fine = "Each level has enough rows."
    return [verdict("rows a level", each, each >= SHORT_PANEL, fine, trouble)]


def _warps(smooths: dict[int, Smooth], names: Sequence[str]) -> list[Check]:
    warped = {j for block in smooths.values() for j in block.coordinates.warps if j < len(names)}
    if not warped:
        return []
    meaning = "These inputs have a long tail or far values, along which their curves are smoother."
    return [Check("warped inputs", ", ".join(names[j] for j in sorted(warped)), meaning)]


def _fixed_effects(tuning: Tuning) -> dict[int, Linear]:
    blocks = enumerate(tuning.rows.blocks)
    return {b: block for b, block in blocks if isinstance(block, Linear) and not block.penalised}


def _aliased(tuning: Tuning) -> list[int]:
    """The blocks with a slope, or a difference between levels, that only the jitter fixes."""
    rows = tuning.rows
    fixed = _fixed_effects(tuning)
    main = [b for b, block in fixed.items() if len(block.columns) == 1]
    contrasts = np.zeros((len(main), rows.count))
    for contrast, b in zip(contrasts, main, strict=True):
        weights = np.cos(np.arange(fixed[b].count) ** 2.0)  # any that tell the levels apart
        contrast[rows.spans[b]] = weights - weights.mean() if len(weights) > 1 else weights
    whitened = solve_triangular(tuning.hessian_chol, contrasts.T, lower=True, check_finite=False)
    variances = (whitened**2).sum(axis=0)
    if_orthogonal: Array = contrasts**2 @ (1 / np.maximum(tuning.gram.diagonal(), TINY))
    aliased = []
    for b, variance, least in zip(main, variances, if_orthogonal, strict=True):
        interacts = any(set(fixed[b].columns) < set(other.columns) for other in fixed.values())
        if variance * ridges.JITTER > ALIASED * least and not interacts:
            aliased.append(b)
    return aliased
