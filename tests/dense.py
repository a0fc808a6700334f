"""The fit of one kernel in docs/methods/kernel.md, transcribed with n by n matrices."""

import numpy as np
from scipy import optimize, special

# L', L'' and the mean with its two derivatives, written out afresh.
IDENTITY = (lambda t: t, np.ones_like, np.zeros_like)
LOSSES = {
    "squared": (lambda y, t: 2 * (t - y), lambda y, t: 2 + 0 * t, *IDENTITY),
    "logcosh": (lambda y, t: np.tanh(t - y), lambda y, t: np.cosh(t - y) ** -2, *IDENTITY),
    "poisson": (lambda y, t: np.exp(t) - y, lambda y, t: np.exp(t), np.exp, np.exp, np.exp),
    "logistic": (
        lambda y, t: special.expit(t) - y,
        lambda y, t: 0.25 / np.cosh(t / 2) ** 2,
        special.expit,
        lambda t: 0.25 / np.cosh(t / 2) ** 2,
        lambda t: -0.25 * np.tanh(t / 2) / np.cosh(t / 2) ** 2,
    ),
}


def gaussian(A, B, widths):
    return np.exp(-(((A[:, None] - B) / widths) ** 2).sum(axis=2) / 2)


class Dense:
    """A Gaussian-kernel fit with an intercept, at given bandwidths, λ and τ²."""

    def __init__(self, name, y, X, widths, penalty, prior, groups=None):
        self.name, self.X, self.widths, self.prior, self.groups = name, X, widths, prior, groups
        self.n, self.ridge, self.K = len(y), 2 * len(y) * penalty, gaussian(X, X, widths)
        score, curvature, self.mean, self.slope, self.bend = LOSSES[name]
        self.f = np.full(self.n, np.median(y) if name == "logcosh" else 0.0)
        for step in range(60):
            self.score, self.curvature = score(y, self.f), curvature(y, self.f)
            self.z = self.f - self.score / self.curvature
            self.S = self.smoother(X)
            self.f = self.f + (0.3 if step < 20 else 1) * (self.S @ self.z - self.f)
        self.leverage = self.S.diagonal()

    def smoother(self, at):
        """The weights of the working responses z in f(at)."""
        ones = np.ones((self.n, 1))
        system = np.block([[self.K + np.diag(self.ridge / self.curvature), ones], [ones.T, 0]])
        right = np.vstack([gaussian(self.X, at, self.widths), np.ones(len(at))])
        return np.linalg.solve(system, right)[:-1].T

    def hc3_scores(self):
        """sᵢ, vᵢ and ωᵢ."""
        h, score = self.leverage, self.score
        ramp = np.clip((h - 0.2) / 0.3, 0, 1)
        noise = score**2 / np.where(h > 0.2, 1 - 2 * h + (self.S @ self.S).diagonal(), 1 - h)
        squared = (((self.X[:, None] - self.X) / self.widths) ** 2).sum(axis=2)
        window = np.maximum(1.5 * np.sort(squared)[:, [7]] - squared, 0)
        own = (1 - ramp) * (score / (1 - h)) ** 2 + ramp * noise
        borrowed = ramp * h * (window @ noise) / window.sum(axis=1)
        return np.sign(score) * np.sqrt(own), own + borrowed, 1 / (1 + ramp * h)

    def sampling(self, A, terms=None):
        """V, for an estimate that moves by A z, and with a population average's own `terms`."""
        n, a = self.n, A / self.curvature
        t = np.zeros_like(a) if terms is None else terms / n
        if self.groups is not None:
            members = np.unique(self.groups)[:, None] == self.groups
            left_out = np.empty(n)
            for g in members:
                left_out[g] = np.linalg.solve(np.eye(g.sum()) - self.S[g][:, g].T, self.score[g])
            sums = (t - a * left_out) @ members.T
            sums -= np.outer(sums.sum(axis=1), members.mean(axis=1))
            return sums @ sums.T
        if self.name == "logistic":
            return (a * self.curvature) @ a.T + t @ t.T
        s, v, _ = self.hc3_scores()
        cross = (a * s) @ t.T
        return (a * v) @ a.T - np.outer(a @ s, a @ s) / n + t @ t.T - cross - cross.T

    def bias(self, at, weights):
        """B, for `weights @ f(at)`."""
        points = np.vstack([at, self.X])
        miss = np.hstack([weights, -weights @ self.smoother(at)])
        return self.prior * miss @ gaussian(points, points, self.widths) @ miss.T

    def values(self, at):
        A = self.smoother(at)
        return A @ self.z, self.sampling(A) + self.bias(at, np.eye(len(at)))

    def dof(self, at):
        """Satterthwaite's degrees of freedom for f(at), taken jointly."""
        n, k, a = self.n, len(at), self.smoother(at) / self.curvature
        model = self.curvature if self.name == "poisson" else np.ones(n)
        loadings = a * np.sqrt(model / model.sum() * (self.score**2).sum())
        precision = np.linalg.inv(loadings @ loadings.T + self.bias(at, np.eye(k)))
        units = np.arange(n) if self.groups is None else self.groups
        kappa = self.hc3_scores()[2] ** 2 if self.groups is None else np.ones(n)
        if self.name == "logcosh":
            kappa *= max(1, 2 * self.curvature.var() / self.curvature.mean() ** 2)
        total = 0
        for g in np.unique(units)[:, None] == units:
            share = precision @ loadings[:, g] @ loadings[:, g].T
            total += kappa[g][0] * (np.trace(share) ** 2 + np.trace(share @ share))
        return np.clip(k * (k + 1) / total, 2, len(np.unique(units)) - 1)

    def average_slopes(self):
        """The estimate, and its covariance; slopes are central differences."""
        n, d = self.X.shape
        steps = np.diag(1e-3 * np.minimum(self.widths, np.ptp(self.X, axis=0)))
        at = np.vstack([self.X + sign * step for step in steps for sign in (1, -1)])
        f = self.smoother(at) @ self.z
        across = np.kron(np.eye(d) / (2 * steps.diagonal()), [1, -1])
        terms = across @ self.mean(f).reshape(2 * d, n)
        weights = np.kron(across, np.full(n, 1 / n)) * self.slope(f)
        A, estimate = weights @ self.smoother(at), terms.mean(axis=1)
        plug_in_bias = weights @ f - A @ self.f
        covariance = self.sampling(A, terms - estimate[:, None]) + self.bias(at, weights)
        kept = self.shrinkage_factors()
        return estimate, (covariance + np.outer(plug_in_bias, plug_in_bias)) / np.outer(kept, kept)

    def shrinkage_factors(self):
        omega = self.curvature
        if self.name == "logcosh":
            omega = np.full(self.n, omega.mean())
        T = self.X - np.average(self.X, axis=0, weights=omega)
        whole = (T.T * omega) @ T
        kept = (T.T * omega) @ (self.S / self.curvature) @ (T.T * omega).T
        return np.linalg.solve(whole, kept).diagonal().clip(0.2, 1)


class Reml:
    """The tuning criterion for the squared loss, with bandwidths in standard deviations."""

    def __init__(self, y, X, groups=None, correlation=0):
        self.y, self.X, self.n = y, X / X.std(axis=0), len(y)
        noise = np.eye(self.n)
        if groups is not None:
            noise = noise + correlation * (groups[:, None] == groups)
        self.information = np.linalg.inv(noise).sum()
        contrasts = np.linalg.svd(np.ones((1, self.n)))[2][1:]
        root = np.linalg.cholesky(contrasts @ noise @ contrasts.T)
        self.whitener, self.constant = np.linalg.solve(root, contrasts), np.log(root.diagonal())

    def at(self, widths):
        """The deviance at the best nλ, and there nλ, σ², the edf and the eigenvalues over nλ."""
        K = self.whitener @ gaussian(self.X, self.X, widths) @ self.whitener.T
        eigenvalues, eigenvectors = np.linalg.eigh(K)
        squares = (self.whitener @ self.y @ eigenvectors) ** 2
        weak_effect_prior = (widths**2).sum() + (widths**-2.0).sum() ** -2
        ridges = np.geomspace(1e-6, 1e4, 2000)[:, None]
        ratios = eigenvalues.clip(0) / ridges
        noises = (squares / (1 + ratios)).mean(axis=1)
        deviances = (self.n - 1) * np.log(noises) + np.log1p(ratios).sum(axis=1)
        deviances += weak_effect_prior * ridges[:, 0] / self.information
        deviances += np.log1p(widths**-3.0).sum() + 2 * self.constant.sum()
        j = deviances.argmin()
        edf = (ratios[j] / (1 + ratios[j])).sum()
        return deviances[j], ridges[j, 0], noises[j], edf, ratios[j]

    def best_width(self):
        widths = np.geomspace(0.05, 30, 130)[:, None]
        return min(widths, key=lambda width: self.at(width)[0])

    def undersmoothed(self, widths):
        """The λ to fit at, and τ²."""
        _, ridge, noise, edf, ratios = self.at(widths)
        d = len(widths)
        extra = min(0.2 + 1.6 * max(edf - d - 0.3, 0), 2.75, (self.n - 1 - edf) / 4)
        relaxed = optimize.brentq(lambda c: (ratios / (ratios + c)).sum() - edf - extra, 1e-9, 1)
        return min(relaxed, np.clip(d / 10, 0.2, 0.7)) * ridge / self.n, noise / ridge
