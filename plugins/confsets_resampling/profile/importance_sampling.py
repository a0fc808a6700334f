"""Tail probabilities by importance sampling.

Most label sets are drawn with exponentially tilted natural parameters, so that they fall near the
edge of the tail, and are weighted back. Near 0.05, one such set is worth about seven plain ones.
"""

import numpy as np

from confsets.toolkit import Array, blocks, progress
from confsets_resampling.profile.efficient_score import MAX_NATURAL, ScoreDecomposition
from confsets_resampling.profile.likelihood_ratio import NullFit
from confsets_resampling.profile.sampling_models import SamplingModel
from confsets_resampling.profile.screening import Screen
from confsets_resampling.profile.tail import Tail

# These two affect the variance only, and are a judgement; tests/studies/exact_seeds.py measures the
# result. One set in so many is drawn untilted, so that no importance weight exceeds this number.
UNTILTED_EVERY = 5
# Tilting to a larger statistic would only refine a p-value that is far below 1/m.
MAX_TILTED_STATISTIC = 20.0
# Numerical: the base-2 logarithm of a tilt is bisected from this start by these steps, which
# reach from 2⁻⁸ to 2²⁴.
LOG_TILT_START = 8.0
LOG_TILT_STEPS = 2.0 ** np.arange(3, -7, -1)
# Derived: exp overflows just past 709.
MAX_EXPONENT = 700
# For memory only: label sets are drawn in blocks of this many entries, 16 MB.
BLOCK_ENTRIES = 2**21


def simulate_tail(fit: NullFit, point: Array, sets: int, rng: np.random.Generator) -> Tail:
    r"""Estimate the tail probability of the observed statistic, at a point of the null surface.

    .. math::

        \hat\pi(\theta) = \frac1B \sum_{b=1}^B
        \frac{1\{T(Y_b) \ge T(y)\}}{\sum_j (B_j / B)\, P_j(Y_b) / P_0(Y_b)}

    :math:`P_0` is the distribution at `point`, and the other :math:`P_j` are its `tilts`. Of the
    B `sets`, a fixed number :math:`B_j` (`counts`) is drawn from :math:`P_j`. The summands are
    `terms`, and their denominators are `mixture`.
    """
    sampling = fit.observed.sampling
    score = ScoreDecomposition(sampling.objective, point, fit.surface.normals(point[None])[0])
    signs = [fit.side * score.orientation] if fit.side else [1, -1]
    natural = tilts(sampling, score, fit.statistic, signs)

    # Every fifth set comes from component 0, and the others from each tilt in turn.
    order = np.arange(sets)
    components = 1 + (order - order // UNTILTED_EVERY) % (len(natural) - 1)
    components[::UNTILTED_EVERY] = 0
    counts = np.bincount(components, minlength=len(natural))

    screen = Screen(fit, score, point)
    terms = np.empty(sets)
    weighted_events = np.zeros(len(score.means))
    for part in progress(blocks(sets, len(score.means), BLOCK_ENTRIES), "refitting"):
        events = sampling.draw(natural, components[part], rng)
        log_masses = sampling.log_masses(events, natural)
        log_ratios = np.minimum(log_masses - log_masses[:, :1], MAX_EXPONENT)
        mixture = np.exp(log_ratios) @ (counts / sets)
        terms[part] = screen.in_tail(events) / mixture
        weighted_events += terms[part] @ events

    # The sample is stratified by component, so only the variance within components counts.
    component_means = np.bincount(components, terms, len(counts)) / np.maximum(counts, 1)
    error = np.linalg.norm(terms - component_means[components]) / sets
    gradient = (weighted_events - terms.sum() * score.means) / sets
    return Tail(point, terms.mean(), float(error), gradient)


def tilts(
    sampling: SamplingModel, score: ScoreDecomposition, statistic: float, signs: list[int]
) -> Array:
    r"""Natural parameters: first η itself, then η + s·d for each signed efficient-score weight d.

    The size s solves

    .. math:: 2\, \mathrm{KL}(P_{\eta + s d} \,\|\, P_\eta) = T(y) - (q - 1),

    with the right side (`goal`) clipped to [0, 20]. A tilted set's statistic is then typically
    near the observed one.
    """
    untilted, q = score.natural, score.tested_weights.shape[1]
    directions = np.vstack([sign * score.tested_weights.T for sign in signs])
    goal = np.clip(statistic - (q - 1), 0, MAX_TILTED_STATISTIC)
    untilted_cumulant, _ = sampling.cumulants(untilted[None])
    log_sizes = np.full((len(directions), 1), LOG_TILT_START)
    result = np.tile(untilted, (len(directions), 1))
    for step in LOG_TILT_STEPS:
        tilted = np.clip(untilted + 2**log_sizes * directions, -MAX_NATURAL, MAX_NATURAL)
        with np.errstate(all="ignore"):  # the distribution may not exist that far out
            cumulants, means = sampling.cumulants(tilted)
        divergences = (means * (tilted - untilted)).sum(axis=1) - cumulants + untilted_cumulant
        exists = np.isfinite(divergences) & (means >= 0).all(axis=1)
        log_sizes += np.where(exists & (2 * divergences < goal), step, -step)[:, None]
        result[exists] = tilted[exists]
    return np.vstack([untilted, result])
