"""Firth's estimate, which is finite under separation."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation import likelihood
from confsets_resampling.families.base import IndexFamily


def firth(model: Candidate, y: Array, starts: Iterable[Array]) -> Array:
    """The highest peak of ℓ(θ) + ½ log det I(θ), Jeffreys' penalty, that is found from `starts`.

    With the weights wᵢ of the information, the penalty's slope in row i's index is ½ wᵢ′ xᵢᵀI⁻¹xᵢ.
    """
    from scipy.optimize import minimize

    family = model.family
    assert isinstance(family, IndexFamily)
    design = family.design(model.X)

    def objective(move: Array, start: Array, basis: Array) -> tuple[float, Array]:
        candidate = replace(model, theta=start + basis @ move)
        index, inverse_root = (
            candidate.index,
            likelihood.whitened(likelihood.root_information(candidate))[1],
        )
        up, down = family.hazards(index)
        above, below = (np.multiply(*family.hazards(index + s * likelihood.STEP)) for s in (1, -1))
        spread = ((design @ inverse_root) ** 2).sum(axis=1)
        scores = y * up - (1 - y) * down + spread * (above - below) / (4 * likelihood.STEP)
        height = likelihood.loglik(candidate, y, 1 - y) - np.linalg.slogdet(inverse_root)[1]
        return -height, -(model.sizes * scores @ design) @ basis

    tops = []
    for start in starts:
        # In standard errors, the objective is round whatever the columns' units.
        basis = likelihood.whitened(likelihood.root_information(replace(model, theta=start)))[1]
        found = minimize(objective, np.zeros(len(start)), (start, basis), jac=True, tol=1e-7)
        tops.append((found.fun, start + basis @ found.x))
    return np.asarray(min(tops, key=lambda top: top[0])[1])
