"""What the sampling of the inputs means for a population average, whatever the fit."""

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta.linearisation import Linearisation


def averaged_rows(linear: Linearisation) -> Array | slice:
    """The rows that a population average is over."""
    return slice(None) if linear.rows is None else linear.rows


def row_shares(linear: Linearisation, sample: Sample) -> Array:
    """Each averaged row's weight in the average."""
    weights = sample.masses[averaged_rows(linear)]
    return np.asarray(weights / weights.sum())


def cluster_sums(linear: Linearisation, sample: Sample) -> Array:
    """Each cluster's part of the average's deviation from its value, shape (k, G)."""
    assert linear.row_terms is not None and sample.groups is not None
    groups = sample.groups[averaged_rows(linear)]
    count = sample.groups.max() + 1
    terms = linear.row_terms.T * row_shares(linear, sample)
    return np.array([np.bincount(groups, part, count) for part in terms])


def subset_dof(linear: Linearisation, sample: Sample) -> float:
    """One less than the independent units of a subpopulation; infinite for the whole one."""
    if linear.rows is None or round(len(linear.rows) / linear.sampled) == len(sample.y):
        return np.inf
    if sample.groups is None:
        units = sample.frequencies[linear.rows].sum()
    else:
        units = len(np.unique(sample.groups[linear.rows]))
    if units < 2:
        raise DataError("The subset is one row or cluster, which says nothing of its population.")
    return float(units - 1)


def input_variance(linear: Linearisation, sample: Sample) -> Array:
    r"""The covariance of a population average over samples of inputs, at a fixed fit.

    .. math::

        \sum_i t_i t_i^\top, \qquad t_i = \frac{w_i}{\sum_l w_l} (\psi_i - \hat\psi)

    ψᵢ - ψ̂ is `linear.row_terms`. With clusters, the tᵢ of each are summed first. For a
    subpopulation of G rows or clusters the sum is multiplied by G/(G - 1). In a random share f of
    the rows, a row of frequency w counts fw + (1 - f)w² times.
    """
    assert linear.row_terms is not None
    # A subpopulation can be small enough for the centring of its terms to cost.
    bessel = 1 + 1 / subset_dof(linear, sample)
    if sample.groups is not None:
        sums = cluster_sums(linear, sample)
        return np.asarray(bessel * sums @ sums.T)
    frequencies, masses = (v[averaged_rows(linear)] for v in (sample.frequencies, sample.masses))
    # A row is as many draws from the population as it occurred, but a subsample takes it whole.
    draws = masses * (masses / frequencies)
    if linear.sampled < 1:
        draws *= linear.sampled + (1 - linear.sampled) * frequencies
    return np.asarray(bessel * (linear.row_terms.T * draws) @ linear.row_terms / masses.sum() ** 2)
