"""A third-party ranker for confsets."""

import copy
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array


class Cusum(cs.Ranker):
    r"""The largest cumulative sum of residuals, from either end of any input.

    .. math:: \max_{j, t} \, \max(|S_{jt}|, |S_{jn} - S_{jt}|), \qquad
        S_{jt} = \sum_{i \le t} (y_{\pi_j(i)} - p_{\pi_j(i)})

    Here y is a row of `labels`, p is `candidate.prob`, and πⱼ is `orders[j]`, which sorts the n
    rows by input j.
    """

    orders: Array

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        prepared = copy.copy(self)
        # Shuffled first, so that tied inputs follow no order that the file happened to have.
        shuffle = rng.permutation(len(X))
        prepared.orders = shuffle[np.argsort(X[shuffle], axis=0, kind="stable")].T
        return prepared

    def scores(self, labels: Array, candidate: cs.Candidate) -> Array:
        residuals = labels - candidate.prob
        largest = np.zeros(len(labels))
        for order in self.orders:
            cumulative = residuals[:, order].cumsum(axis=1)
            for sums in (cumulative, cumulative[:, -1:] - cumulative):
                largest = np.maximum(largest, np.abs(sums).max(axis=1))
        return largest


@cs.hookimpl
def confsets_rankers() -> dict[str, type[cs.Ranker]]:
    return {"cusum": Cusum}
