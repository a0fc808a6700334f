"""The tests and intervals that ours are compared with: profile likelihood, and Firth's."""

import warnings

import numpy as np
from scipy import optimize, special, stats

CUTOFF = stats.chi2.isf(0.05, 1)


def log_terms(link, index):
    """log P(Y=1), log P(Y=0) and the log of the former's slope."""
    if link == "logit":
        event, other = special.log_expit(index), special.log_expit(-index)
        return event, other, event + other
    if link == "probit":
        return (
            special.log_ndtr(index),
            special.log_ndtr(-index),
            -(index**2 + np.log(2 * np.pi)) / 2,
        )
    index = np.minimum(index, 30)
    rate = np.exp(index)
    return np.where(index < -30, index, np.log(-np.expm1(-rate) + 1e-300)), -rate, index - rate


class Profile:
    """The profile of ℓ(θ) + penalty · log det I(θ); a penalty of ½ is Firth's."""

    def __init__(self, X, y, link="logit", penalty=0.0):
        self.X, self.y, self.link, self.penalty = X, y, link, penalty
        self.params, self.height, self.information = self.top(np.zeros(X.shape[1]), None)

    def evaluate(self, theta):
        X, index = self.X, self.X @ theta

        def weights(index):
            event, other, slope = log_terms(self.link, index)
            return np.exp(2 * slope - event - other)

        event, other, slope = log_terms(self.link, index)
        own = np.where(self.y, event, other)
        # A faint ridge stands in for infinity under separation.
        information = X.T * weights(index) @ X + 1e-8 * np.eye(len(theta))
        leverages = (X @ np.linalg.inv(information) * X).sum(axis=1)
        bends = (weights(index + 1e-5) - weights(index - 1e-5)) / 2e-5
        scores = (2 * self.y - 1) * np.exp(slope - own) + self.penalty * leverages * bends
        height = own.sum() + self.penalty * np.linalg.slogdet(information)[1] - 5e-9 * theta @ theta
        return height, scores @ X - 1e-8 * theta, information

    def top(self, theta, held):
        """Fisher scoring with halved steps, over all the parameters but the one that is `held`."""
        free = np.arange(len(theta)) != held
        height, gradient, information = self.evaluate(theta)
        for _ in range(300):
            step = np.zeros(len(theta))
            step[free] = np.linalg.solve(information[free][:, free], gradient[free])
            while (
                1e-10 < step @ gradient < np.inf
                and not (new := self.evaluate(theta + step))[0] > height
            ):
                step /= 2
            if not 1e-10 < step @ gradient < np.inf:
                break
            theta, (height, gradient, information) = theta + step, new
        return theta, height, information

    def ratio(self, j, value):
        """The null fit is the better of those climbed from the estimate and from zero."""
        starts = np.where(np.arange(len(self.params)) == j, value, [self.params, 0 * self.params])
        with np.errstate(all="ignore"):
            return 2 * (self.height - np.nanmax([self.top(start, j)[1] for start in starts]))

    def pvalue(self, j):
        return stats.chi2.sf(self.ratio(j, 0.0), 1)

    def interval(self, j):
        error = min(np.sqrt(np.linalg.inv(self.information)[j, j]), 10 / (self.X[:, j].std() or 1))

        def bound(sign):
            def excess(reach):
                return self.ratio(j, self.params[j] + sign * reach * error) - CUTOFF

            for reach in 2.0 ** np.arange(1, 20):
                if excess(reach) > 0:
                    return self.params[j] + sign * error * optimize.brentq(
                        excess, 0, reach, rtol=1e-4
                    )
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
