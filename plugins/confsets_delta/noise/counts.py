"""Rows that stand for many trials or events, and yet are one draw each."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import chdtrc

from confsets.core.sample import Sample
from confsets.toolkit import Array


def success_shares(sample: Sample) -> tuple[Array, Array]:
    """The share at each of the user's rows, and each of the sample's rows' place among those.

    A row of counts is two rows of the sample: its successes and its failures.
    """
    assert sample.rows is not None
    row = np.unique(sample.rows, return_inverse=True)[1]
    weights = sample.frequencies
    return np.bincount(row, weights * sample.y) / np.bincount(row, weights), row


def as_means(sample: Sample) -> Sample:
    """The same loss, with each of the user's rows as one draw: the mean of what it counts."""
    y = sample.y
    row = np.arange(len(sample.y))
    if sample.response.counted:
        shares, row = success_shares(sample)
        y = shares[row]
    frequencies = sample.frequencies / np.bincount(row, sample.frequencies)[row]
    importance = sample.masses / frequencies
    return replace(
        sample,
        y=y,
        weights=frequencies,
        importance=importance / np.average(importance, weights=frequencies),
        response=replace(sample.response, averaged=sample.importance is None),
    )


def pearson(sample: Sample, scores: Array, curvatures: Array, edf: float) -> tuple[float, float]:
    r"""Pearson's statistic over its degrees of freedom, for G rows of counts; and its p-value.

    .. math::

        \frac{1}{G - \mathrm{edf}} \sum_g \frac{\bigl(\sum_{i \in g} L'_i\bigr)^2}{\sum_{i \in g}
        L''_i}
    """
    row = success_shares(sample)[1]
    residuals, variances = (np.bincount(row, sample.frequencies * v) for v in (scores, curvatures))
    statistic = (residuals**2 / (variances + np.finfo(float).eps ** 0.5)).sum()
    dof = max(len(residuals) - edf, 1.0)
    return float(statistic / dof), float(chdtrc(dof, statistic))
