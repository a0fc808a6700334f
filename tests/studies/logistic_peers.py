"""The tests and intervals that ours are compared with: profile likelihood, and Firth's."""

import warnings

import numpy as np
from scipy import optimize, special, stats

CUTOFF = stats.chi2.isf(0.05, 1)
# Numerical: a faint ridge keeps the estimate finite under separation.
RIDGE = 1e-8
# Numerical: the step of a central difference, and the Newton decrement at which a fit stops.
STEP = 1e-5
TOLERANCE = 1e-10
MAX_STEPS = 300


def log_terms(link, index):
    """log P(Y=1), log P(Y=0), and the log of dP(Y=1)/d(index)."""
    if link == "logit":
        event, other = special.log_expit(index), special.log_expit(-index)
        return event, other, event + other
    if link == "probit":
        log_density = -(index**2 + np.log(2 * np.pi)) / 2
        return special.log_ndtr(index), special.log_ndtr(-index), log_density
    index = np.minimum(index, 30)
    rate = np.exp(index)
    return np.where(index < -30, index, np.log(-np.expm1(-rate) + 1e-300)), -rate, index - rate


class Profile:
    """The profile of ℓ(θ) + penalty · log det I(θ); a penalty of ½ is Firth's."""

    def __init__(self, X, y, link="logit", penalty=0.0):
        self.X, self.y, self.link, self.penalty = X, y, link, penalty
        self.params, self.maximum, self.information = self.maximise(np.zeros(X.shape[1]), None)

    def evaluate(self, theta):
        """The objective, its gradient, and the information."""
        X, index = self.X, self.X @ theta

        def weights(index):
            event, other, slope = log_terms(self.link, index)
            return np.exp(2 * slope - event - other)

        event, other, slope = log_terms(self.link, index)
        logliks = np.where(self.y, event, other)
        information = X.T * weights(index) @ X + RIDGE * np.eye(len(theta))
        index_variances = (X @ np.linalg.inv(information) * X).sum(axis=1)
        weight_slopes = (weights(index + STEP) - weights(index - STEP)) / (2 * STEP)
        scores = (2 * self.y - 1) * np.exp(slope - logliks)
        scores += self.penalty * index_variances * weight_slopes
        log_det = np.linalg.slogdet(information)[1]
        value = logliks.sum() + self.penalty * log_det - RIDGE / 2 * theta @ theta
        return value, scores @ X - RIDGE * theta, information

    def maximise(self, theta, held):
        """Fisher scoring with halved steps, over all the parameters but the one that is `held`."""
        free = np.arange(len(theta)) != held
        value, gradient, information = self.evaluate(theta)
        for _ in range(MAX_STEPS):
            step = np.zeros(len(theta))
            step[free] = np.linalg.solve(information[free][:, free], gradient[free])
            while TOLERANCE < step @ gradient < np.inf:
                proposed = self.evaluate(theta + step)
                if proposed[0] > value:
                    break
                step /= 2
            else:
                break
            theta = theta + step
            value, gradient, information = proposed
        return theta, value, information

    def ratio(self, j, value):
        """The null fit is the better of those started from the estimate and from zero."""
        starts = np.array([self.params, np.zeros_like(self.params)])
        starts[:, j] = value
        with np.errstate(all="ignore"):
            return 2 * (self.maximum - np.nanmax([self.maximise(start, j)[1] for start in starts]))

    def pvalue(self, j):
        return stats.chi2.sf(self.ratio(j, 0.0), 1)

    def interval(self, j):
        error = min(np.sqrt(np.linalg.inv(self.information)[j, j]), 10 / (self.X[:, j].std() or 1))

        def bound(sign):
            def excess(distance):
                return self.ratio(j, self.params[j] + sign * distance * error) - CUTOFF

            for distance in 2.0 ** np.arange(1, 20):
                if excess(distance) > 0:
                    root = optimize.brentq(excess, 0, distance, rtol=1e-4)
                    return self.params[j] + sign * error * root
            return sign * np.inf

        return np.array([bound(-1), bound(1)])


def profile(X, y, j, link="logit"):
    """A coefficient's bounds, and the p-value of 0; NaN if the profile breaks down."""
    return _solved(lambda: _by_profile(X, y, j, link, 0.0))


def firth(X, y, j, link="logit"):
    """The same by Firth's method: from firthmodels, which has only the logit."""

    def by_firthmodels():
        from firthmodels import FirthLogisticRegression

        model = FirthLogisticRegression(fit_intercept=False, backend="numpy", max_iter=200)
        bounds = model.fit(X, y).conf_int(method="pl", features=int(j), max_iter=200)[j]
        return [*bounds, model.lrt(int(j)).lrt_pvalues_[j]]

    return _solved(by_firthmodels if link == "logit" else lambda: _by_profile(X, y, j, link, 0.5))


def _by_profile(X, y, j, link, penalty):
    fit = Profile(X, y, link, penalty)
    return [*fit.interval(j), fit.pvalue(j)]


def _solved(work):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.array(work())
    except ValueError, np.linalg.LinAlgError:  # one class only, or a singular information
        return np.full(3, np.nan)


def compare(ours, firths, profiles):
    """Summary figures from (runs, 3) arrays of bounds and p-values."""

    def ratios(peers):
        with np.errstate(all="ignore"):
            found = (ours[:, 1] - ours[:, 0]) / (peers[:, 1] - peers[:, 0])
        return found[np.isfinite(found) & (found > 0)]

    near = (firths[:, 2] > 0.005) & (firths[:, 2] < 0.1)
    large = profiles[:, 2] > 0.3
    return {
        "width over Firth's": np.median(ratios(firths)),
        "its 90th percentile": np.quantile(ratios(firths), 0.9),
        "width over profile's": np.median(ratios(profiles)),
        "p over Firth's": stats.gmean(ours[near, 2] / firths[near, 2]),
        "gap to a large LR p": np.median(abs(ours[large, 2] - profiles[large, 2])),
    }
