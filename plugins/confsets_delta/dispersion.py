"""Fits counts of successes as independent trials, unless they vary more than those would."""

from collections.abc import Callable
from contextlib import suppress

from confsets.core.check import Check
from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.noise.counts import as_means, pearson

# The dispersion is estimated if Pearson's test is significant at this level, given this many rows.
# A judgement, checked by kernel_problems.py.
SIGNIFICANCE = 0.05
MIN_ROWS = 5


def fit_counts(
    loss: LossFunction, sample: Sample, fit: Callable[[LossFunction, Sample], LossFit]
) -> LossFit:
    """The quasi-binomial fit if `pearson` is significant for it, and otherwise the binomial one."""
    means = as_means(sample)
    checks = []
    if sample.importance is not None:  # the rows are what was sampled
        return fit(loss.dispersed(), means)
    # A fit that takes the trials as independent would hide the dispersion by following it.
    with suppress(DataError):  # no rows are left to measure it
        if MIN_ROWS <= means.nobs < sample.nobs:
            result = fit(loss.dispersed(), means)
            ratio, pvalue = pearson(sample, *loss.scoring(sample.y, result.index()), result.edf)
            if pvalue < SIGNIFICANCE:
                meaning = "The counts vary more than independent trials, so each row is one draw."
                result.facts = [*result.facts, ("Dispersion", ratio)]
                result.checks = [*result.checks, Check("dispersion", ratio, meaning)]
                return result
            meaning = "The counts vary about as much as independent trials would."
            checks = [Check("dispersion", ratio, meaning)]
    result = fit(loss, sample)
    result.checks = [*result.checks, *checks]
    return result
