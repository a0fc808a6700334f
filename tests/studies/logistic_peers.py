"""The intervals that ours are compared with: Wald, profile likelihood and Firth."""

import warnings

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

CUTOFF = 3.841458820694124


def maximum(X, y, offset=0.0):
    """The estimate and its deviance. A faint ridge stands in for infinity under separation."""
    beta = np.zeros(X.shape[1])

    def deviance(beta):
        return 2 * np.logaddexp(0, (1 - 2 * y) * (X @ beta + offset)).sum() + 1e-8 * beta @ beta

    for _ in range(100):
        p = expit(X @ beta + offset)
        hessian = (X.T * (p * (1 - p))) @ X + 1e-8 * np.eye(len(beta))
        step = np.linalg.solve(hessian, X.T @ (y - p) - 1e-8 * beta)
        before = deviance(beta)
        while deviance(beta + step) > before + 1e-12:
            step /= 2
        beta = beta + step
        if before - deviance(beta) < 1e-9:
            break
    return beta, deviance(beta), hessian


def wald(X, y):
    beta, _, hessian = maximum(X, y)
    half = np.sqrt(CUTOFF * np.linalg.inv(hessian).diagonal())
    return np.column_stack([beta - half, beta + half])


def profile(X, y):
    beta, best, _ = maximum(X, y)

    def excess(value, j):
        return maximum(np.delete(X, j, axis=1), y, value * X[:, j])[1] - best - CUTOFF

    def bound(j, sign):
        for reach in 2.0 ** np.arange(-1, 11):
            if excess(beta[j] + sign * reach, j) > 0:
                return brentq(excess, beta[j], beta[j] + sign * reach, (j,), xtol=1e-5)
        return sign * np.inf

    return np.array([[bound(j, -1), bound(j, 1)] for j in range(len(beta))])


def firth(X, y):
    from firthmodels import FirthLogisticRegression

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = FirthLogisticRegression(fit_intercept=False, backend="numpy", max_iter=200)
            return model.fit(X, y).conf_int(method="pl", max_iter=200)
    except (ValueError, np.linalg.LinAlgError):  # one class only, or a profile that breaks down
        return np.full((X.shape[1], 2), np.nan)
