"""A seeded generator of regression problems: a function, a design, a kind of noise and a size.

Seed 0 gives the problems that are published. Constants were chosen on seeds 1 and 2.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import signal, special, stats

# Each kind of noise, with the family that fits it.
NOISES = {
    "normal": "squared",
    "skewed": "squared",
    "heavy": "squared",
    "changing": "squared",
    "binary": "logistic",
    "sparse counts": "poisson",
    "overdispersed counts": "poisson",
    "overdispersed trials": "logistic",
    "negative binomial": "negative-binomial",
    "gamma": "gamma",
    "tweedie": "tweedie",
}
POINTS, BAND_POINTS = 19, 73


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def curve(rng):
    """A smooth function of u, most of whose values lie between 0 and 1."""
    place, width = rng.uniform(0.2, 0.8), log_uniform(rng, 0.08, 0.3)
    waves = rng.normal(size=30) / log_uniform(rng, 0.12, 0.8)
    phases, frequency = rng.uniform(0, 2 * np.pi, 30), rng.uniform(2, 12)
    sign, power = rng.choice([-1, 1]), rng.uniform(-0.3, 0.3)
    shapes = [
        lambda u: np.cos(np.multiply.outer(u, waves) + phases).sum(axis=-1),
        lambda u: np.sin(frequency * u + phases[0]),
        lambda u: np.tanh((u - place) / width),
        lambda u: np.exp(-(((u - place) / width) ** 2) / 2),
        lambda u: np.log(np.logaddexp(0, 5 * u) + 0.3),
        lambda u: np.tanh((u - place) / 1.5) ** 2 + power * u,
        lambda u: u,
    ]
    shape = shapes[rng.integers(len(shapes))]
    return lambda u: sign * shape(u)


def design(rng, alone):
    """An input's quantile function, scaled to put its middle 96% between 0 and 1; and its name."""
    distributions = {
        "uniform": stats.uniform(),
        "normal": stats.norm(),
        "skewed": stats.lognorm(rng.uniform(0.4, 0.9)),
        "rounded": stats.beta(2, 3),
    } | ({"even": stats.uniform()} if alone else {})
    name = list(distributions)[rng.integers(len(distributions))]
    low, high = distributions[name].ppf([0.02, 0.98])
    return (lambda p: (distributions[name].ppf(p) - low) / (high - low)), name


@dataclass(frozen=True)
class Problem:
    """The inputs are drawn once, and each run draws a response."""

    noise: str
    seed: int
    number: int

    def stream(self, purpose):
        keys = (zlib.crc32(str(part).encode()) for part in (self, purpose))
        return np.random.default_rng(list(keys))

    @property
    def family(self):
        return NOISES.get(self.noise, "squared")

    @cached_property
    def shape(self):
        """The numbers of rows and of inputs."""
        rng = self.stream("shape")
        return round(log_uniform(rng, 30, 5000)), (1, 2, 1, 3)[self.number % 4]

    @cached_property
    def _inputs(self):
        rng, (n, d) = self.stream("inputs"), self.shape
        shared = rng.uniform(0, 0.4)

        def levels(count):
            normal = np.sqrt(1 - shared) * rng.normal(size=(count, d))
            return special.ndtr(normal + np.sqrt(shared) * rng.normal(size=(count, 1)))

        rows, at = levels(n), 0.05 + 0.9 * levels(BAND_POINTS)
        if d == 1:
            at = np.linspace(0.05, 0.95, BAND_POINTS)[:, None]
        for j in range(d):
            quantile, name = design(rng, d == 1)
            rows[:, j] = quantile(np.linspace(0, 1, n) if name == "even" else rows[:, j])
            at[:, j] = quantile(at[:, j])
            if name == "rounded":
                rows[:, j] = np.round(40 * rows[:, j]) / 40
        return rows, at

    @property
    def X(self):
        return self._inputs[0]

    @property
    def at(self):
        """A band is over all of these points, and pointwise coverage at every fourth."""
        return self._inputs[1]

    @property
    def interacts(self):
        return self.shape[1] > 1 and self.number % 3 == 0

    @cached_property
    def function(self):
        """With mean 0 and deviation 1 over the rows."""
        rng, d = self.stream("function"), self.shape[1]
        curves, sizes = [curve(rng) for _ in range(d)], np.r_[1, rng.uniform(0, 1, d - 1)]
        scales = [size / f(x).std() for f, x, size in zip(curves, self.X.T, sizes, strict=True)]
        strength = self.interacts * rng.uniform(0.5, 2)

        def raw(X):
            parts = [scale * f(x) for f, x, scale in zip(curves, X.T, scales, strict=True)]
            return sum(parts) + strength * np.prod(np.tanh(3 * (X[:, :2] - 0.4)), axis=1)

        return lambda X: (raw(X) - raw(self.X).mean()) / raw(self.X).std()

    @cached_property
    def _settings(self):
        """Three uniforms, for the signal's size, the level and the noise's shape."""
        return self.stream("noise").random(3)

    def mean(self, X):
        size, level, _ = self._settings
        f = self.function(X)
        if self.family == "squared":
            return 0.3 * 12**size * f
        # Soft limits keep the few far rows from holding all the events.
        f = (0.3 + 0.8 * size) * 4 * np.tanh(f / 4)
        if self.family == "logistic":
            return special.expit(1.5 * f - 1.5 * level)
        return (0.1 * 8**level if self.noise == "sparse counts" else 1.5 * 12**level) * np.exp(f)

    @cached_property
    def trials(self):
        if self.noise != "overdispersed trials":
            return None
        return self.stream("trials").integers(5, 60, len(self.X))

    def respond(self, X, rng):
        mean, shape, n = self.mean(X), self._settings[2], len(X)
        if self.noise == "skewed":
            distribution = stats.lognorm(0.5 + 0.5 * shape)
            # In every other problem the noise grows with the mean.
            scale = np.exp(0.5 * np.tanh(self.function(X)) * (self.number % 8 < 4))
            return (
                mean
                + scale
                * (distribution.rvs(n, random_state=rng) - distribution.mean())
                / distribution.std()
            )
        if self.noise == "heavy":
            return mean + rng.standard_t(3 + 2 * shape, n) / np.sqrt(3)
        if self.noise == "changing":
            f = curve(self.stream("changing"))
            change = (f(X[:, 0]) - f(self.X[:, 0]).mean()) / f(self.X[:, 0]).std()
            return mean + np.exp((0.5 + 0.7 * shape) * np.tanh(change)) * rng.normal(size=n)
        if self.noise == "binary":
            return 1.0 * (rng.random(n) < mean)
        if self.noise == "overdispersed trials":
            total = 4 * 10**shape
            return rng.binomial(self.trials, rng.beta(total * mean, total * (1 - mean)))
        if self.noise == "sparse counts":
            return rng.poisson(mean)
        if self.noise == "tweedie":  # a Poisson number of exponential amounts
            return rng.gamma(rng.poisson((0.3 + shape) * mean**0.5), mean**0.5 / (0.3 + shape))
        if self.family != "squared":
            amounts = rng.gamma(0.5 * 8**shape, mean / (0.5 * 8**shape))
            return amounts if self.noise == "gamma" else rng.poisson(amounts)
        return mean + rng.normal(size=n)

    def inputs(self, run):
        return self.X

    def response(self, run):
        rng = self.stream(run)
        while np.ptp(y := self.respond(self.X, rng)) == 0:
            pass
        return 1.0 * y

    def table(self, X):
        return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(X.shape[1])])

    def fit(self, run, **options):
        import confsets as cs

        y, data = self.response(run), self.table(self.inputs(run))
        if self.trials is None:
            return cs.KernelModel(y, data, self.family).fit(rng=run, **options)
        formula = "y + failures ~ " + " + ".join(data)
        data = data.assign(y=y, failures=self.trials - y)
        return cs.KernelModel.from_formula(formula, data).fit(rng=run, **options)


@dataclass(frozen=True)
class Broken(Problem):
    """One uniform input, drawn afresh for each run, and a kink or a jump beside a point judged.

    The `NAMED` ones are fixed. The others are a line or a gentle curve, with breaks as large.
    """

    NAMED = {  # noqa: RUF012
        "4(x - 0.6)₊": (lambda x: 4 * np.maximum(x - 0.6, 0), 300, 0.2),
        "5 min(x, 0.35)": (lambda x: 5 * np.minimum(x, 0.35), 1000, 0.3),
        "x + [x > 0.52]": (lambda x: x + (x > 0.52), 400, 0.3),
        "abs(x - 0.5)": (lambda x: abs(x - 0.5), 500, 0.1),
        "sin 6x + 5(x - 0.4)₊": (lambda x: np.sin(6 * x) + 5 * np.maximum(x - 0.4, 0), 500, 0.2),
    }
    KINDS = ("kink", "jump", "two kinks", "two jumps", "kink, binary", "jump, second input")

    @property
    def family(self):
        return "logistic" if "binary" in self.noise else "squared"

    @cached_property
    def shape(self):
        if self.noise in self.NAMED:
            return self.NAMED[self.noise][1], 1
        n = log_uniform(self.stream("shape"), 250, 1500) * (4 if "binary" in self.noise else 1)
        return round(n), 1 + ("second" in self.noise)

    @cached_property
    def at(self):
        grid = np.linspace(0.05, 0.95, BAND_POINTS)
        return np.column_stack([grid, np.full(BAND_POINTS, 0.5)][: self.shape[1]])

    interacts = False

    def inputs(self, run):
        return self.stream((run, "inputs")).random(self.shape)

    def mean(self, X):
        x, rng = X[:, 0], self.stream("function")
        if self.noise in self.NAMED:
            return self.NAMED[self.noise][0](x) / self.NAMED[self.noise][2]
        f = rng.normal(0, 2) * x + rng.integers(2) * rng.normal(0, 3) * (x - 0.5) ** 2
        places = rng.integers([5, 12], [9, 16]) if "two" in self.noise else [rng.integers(5, 16)]
        for place in places:
            if "jump" in self.noise:
                f += rng.choice([-1, 1]) * rng.uniform(2.5, 5) * (x > place / 20 + 0.02)
            else:  # in the named ones, the change of slope times √n is 350 to 560 deviations
                size = rng.choice([-1, 1]) * rng.uniform(350, 600) / np.sqrt(self.shape[0])
                f += size * abs(x - place / 20) / 2
        if "binary" in self.noise:
            return special.expit(f - 1)
        return f + 2 * np.sin(5 * X[:, 1]) if X.shape[1] > 1 else f

    def response(self, run):
        mean, rng = self.mean(self.inputs(run)), self.stream(run)
        if "binary" in self.noise:
            return 1.0 * (rng.random(len(mean)) < mean)
        return mean + rng.normal(size=len(mean))


@dataclass(frozen=True)
class Series(Problem):
    """A smooth trend on an even grid, with AR(1) noise of this correlation."""

    correlation: float = 0.0

    @cached_property
    def shape(self):
        return (140, 140, 300, 600, 2000)[self.number % 5], 1

    @cached_property
    def _inputs(self):
        grids = np.linspace(0, 1, self.shape[0]), np.linspace(0.05, 0.95, BAND_POINTS)
        return tuple(grid[:, None] for grid in grids)

    def respond(self, X, rng):
        innovations = rng.normal(size=len(X))
        innovations[1:] *= np.sqrt(1 - self.correlation**2)
        return self.mean(X) + signal.lfilter([1], [1, -self.correlation], innovations)
