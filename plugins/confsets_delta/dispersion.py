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
SIGNIFICANCE, FEWEST_ROWS = 0.05, 5


def fit_counts(
    loss: LossFunction, sample: Sample, fit: Callable[[LossFunction, Sample], LossFit]
) -> LossFit:
    means, checks = as_means(sample), []
    if sample.importance is not None:  # the rows are what was sampled
        return fit(loss.dispersed(), means)
    # A fit that takes the trials as independent would hide the dispersion by chasing it.
    with suppress(DataError):  # no rows are left to measure it
        if FEWEST_ROWS <= means.nobs < sample.nobs:
            found = fit(loss.dispersed(), means)
            ratio, pvalue = pearson(sample, *loss.scoring(sample.y, found.index()), found.edf)
            if pvalue < SIGNIFICANCE:
                meaning = "The counts vary more than independent trials, so each row is one draw."
                found.facts = [*found.facts, ("Dispersion", ratio)]
                found.checks = [*found.checks, Check("dispersion", ratio, meaning)]
                return found
            meaning = "The counts vary about as much as independent trials would."
            checks = [Check("dispersion", ratio, meaning)]
    found = fit(loss, sample)
    found.checks = [*found.checks, *checks]
    return found
