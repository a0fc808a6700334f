"""The shrinkage of an average slope or a partial dependence, in a fit of one kernel.

Such an average is precise enough for the penalty's bias to show. A prior fitted to the whole
surface understates that bias, most of all for a weak input that the tuning took for irrelevant.
"""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linalg import cholesky_solve

# So that the correction multiplies a standard error by at most five. A judgement.
MAX_SHRINKAGE = 0.8
# Inputs are collinear below this relative singular value. A numerical tolerance.
COLLINEAR = 1e-10


def plug_in_bias(function: LossExpansion, ridge: float, influence: Array) -> Array:
    r"""The bias that the estimate would have if the fitted function were the truth.

    .. math::

        b = \rho A P \hat\beta
    """
    return np.asarray(ridge * influence @ (function.coef * function.rows.penalty))


def factors(
    function: LossExpansion,
    hessian_chol: Array,
    total_curvature: float,
    columns: Sequence[int | Sequence[int]],
) -> Array:
    r"""The diagonal of R: the share of a linear trend that the fit would keep, for each value.

    .. math::

        \operatorname{diag}\bigl\{(T^\top \Omega T)^{-1} T^\top \Omega \Phi H^{-1} \Phi^\top \Omega
        T\bigr\} \quad \text{clipped to } [0.2, 1]

    T holds the centred inputs (`trends`). The diagonal Ω adds up to `total_curvature`, Σ L″ᵢ, and
    is even or, with a link, in proportion to the mean's slope. A value that measures several
    `columns` takes the least of their shares.
    """
    lists = [np.ravel(given).tolist() for given in columns]
    distinct = sorted(set().union(*lists))
    if not distinct:
        return np.ones(len(columns))
    shares = function.weights
    if function.loss.linked:
        shares = shares * function.mean(function.rows.values(function.coef), 1)
    shares = shares / shares.sum()
    trends = function.sample.X.T[distinct]
    low, high = function.box[:, distinct, None]
    trends -= low
    trends /= np.where(high > low, high - low, 1)
    trends -= (trends @ shares)[:, None]
    covariance = np.einsum("ai,bi,i->ab", trends, trends, shares)
    cross = function.rows.project(np.multiply(trends, shares, out=trends))
    lost = covariance - total_curvature * cross @ cholesky_solve(hessian_chol, cross.T)
    shrinkage_factors = 1 - (np.linalg.pinv(covariance, COLLINEAR) @ lost).diagonal().clip(
        0, MAX_SHRINKAGE
    )
    by_column = dict(zip(distinct, shrinkage_factors, strict=True))
    return np.array([min((by_column[column] for column in some), default=1.0) for some in lists])
