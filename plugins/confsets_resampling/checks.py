"""The conformance checks for rankers and parametric families."""

import copy
from dataclasses import replace

import numpy as np
lazy from joblib import hash as fingerprint

from confsets.conformance import checking, require, require_close, require_derivative, require_shape
from confsets.core import registry
from confsets.core.family import Distribution, Link
from confsets.core.ranker import Ranker
from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.labels import Labels
from confsets_resampling.engine.scoring import Engine
from confsets_resampling.families.base import ParametricFamily

# The test cases and their tolerances are a judgement: every built-in plugin passes them.
# A ranker is run on so many rows and label sets, at the true θ, near it, and far from it.
ROWS = 300
M = 40
TRUE_THETA = np.array([-0.3, 1.0])
NEARBY_THETA = TRUE_THETA + 0.2
FALSE_THETAS = np.array([[1.7, 1.0], [-0.3, -1.5]])
# A family is run at its start, and at so many θ whose spread about it is this fraction of its size.
RANDOM_THETAS = 6
RELATIVE_SPREAD = 0.1
LINK_PROBABILITIES = np.linspace(0.05, 0.95, 7)
# At each of these means, so many even quantiles give a count's mean and variance to this fraction.
COUNT_MEANS = np.array([0.3, 2.0, 9.0])
QUANTILES = 20_000
MOMENT_TOLERANCE = 0.02
# Numerical: two ways to compute the same values must agree to this fraction.
TOLERANCE = 1e-6


def check_ranker(ranker: Ranker) -> None:
    """Check a ranker on a logit model with an intercept and one input.

    It must give one score a row, keep no state, leave itself unchanged in `prepare` and `focus`,
    agree with its fast path, reject plainly false parameters, and reach a worker.

    Examples
    --------
    A ranker that gives better fits larger scores is refused:

    >>> import confsets as cs
    >>> class Backwards(cs.Ranker):
    ...     def scores(self, labels, candidate):
    ...         return -(((labels - candidate.prob) @ candidate.X) ** 2).sum(axis=1)
    >>> try:
    ...     cs.testing.check_ranker(Backwards())
    ... except AssertionError as error:
    ...     print(str(error).split(". ")[-1])
    A larger score must mean a worse fit.
    """
    with checking(ranker, Ranker):
        rng = np.random.default_rng(0)
        X = np.column_stack([np.ones(ROWS), rng.uniform(-2, 2, ROWS)])
        X.flags.writeable = False
        model = Candidate(TRUE_THETA, X, registry.family("logit"))
        labels = Labels(BERNOULLI, BERNOULLI.draw(rng.random(len(X)), model.prob), M, seed=0)

        before = fingerprint(_state(ranker))
        prepared = ranker.bind(model.family, X).prepare(X, rng)
        require(isinstance(prepared, Ranker), "prepare must return a Ranker.")
        focused = prepared.focus(np.array([0.0, 1.0]))
        require(isinstance(focused, Ranker), "focus must return a Ranker.")
        require(
            fingerprint(_state(ranker)) == before,
            "prepare and focus must return a new object and leave this one as it was, since one "
            "instance can serve several fits.",
        )
        for variant in (prepared, focused):
            _check_scores(variant, model, labels)
        ranks = Engine(model, labels, prepared).ranks(FALSE_THETAS)
        require(
            (ranks == M).any(),
            f"it has no power: two plainly false parameters got ranks {ranks} of {M}. A larger "
            "score must mean a worse fit.",
        )


def _state(ranker: Ranker) -> dict[str, object]:
    return {name: value for name, value in vars(ranker).items() if not callable(value)}


def _check_scores(ranker: Ranker, model: Candidate, labels: Labels) -> None:
    thetas = np.vstack([TRUE_THETA, NEARBY_THETA, FALSE_THETAS])
    candidates = [replace(model, theta=theta) for theta in thetas]
    copies = [copy.deepcopy(ranker) for _ in candidates]

    def scores(scorer: Ranker, candidate: Candidate) -> np.ndarray:
        given = scorer.scores(labels.matrix(candidate.prob), candidate)
        return require_shape(given, (M,), "The scores of m label sets")

    fresh = np.array([scores(*pair) for pair in zip(copies, candidates, strict=True)])
    used = np.array([scores(ranker, candidate) for candidate in candidates[::-1]])[::-1]
    require(
        np.array_equal(fresh, used),
        "it has hidden state or draws random numbers: the same labels scored differently after "
        "other calls. State can reveal the observed row, and the region is then not exact.",
    )
    fast = np.vstack([found for _, found in Engine(model, labels, ranker).batches(thetas)])
    require_close(fast, fresh, "its fast path disagrees with scores", TOLERANCE)


def _check_counts(distribution: Distribution) -> None:
    means = COUNT_MEANS.copy()
    uniforms = (np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES
    draws = distribution.draw(np.tile(uniforms, len(means)), means)
    require_close(
        draws.mean(axis=0), means, "its draws do not have the mean asked for", MOMENT_TOLERANCE
    )
    require_close(
        draws.var(axis=0),
        distribution.variance(means),
        "variance is not that of its draws",
        MOMENT_TOLERANCE,
    )
    link = distribution.canonical_link
    require_close(
        link.slope(link.link(means)),
        distribution.variance(means),
        "canonical_link does not give the natural parameter",
    )
    require_derivative(
        distribution.score(0.0, means),
        lambda h: distribution.log_density(0.0, means + h),
        "log_density",
    )


def check_parametric_family(family: ParametricFamily, X: Array, rng: np.random.Generator) -> None:
    """Check a family's shapes, range and derivatives near its start, on the inputs X."""
    if family.takes_intercept:
        X = np.column_stack([np.ones(len(X)), X])
    k = len(family.names([f"x{j + 1}" for j in range(X.shape[1])]))
    start = require_shape(family.start(X), (k,), "start, with one value a name,")
    require(family.admits(start[None], X).all(), "it must admit its own start.")
    spread = RELATIVE_SPREAD * (np.abs(start) + 0.5)
    thetas = np.vstack([start, start + spread * rng.normal(size=(RANDOM_THETAS, k))])
    thetas = thetas[require_shape(family.admits(thetas, X), (len(thetas),), "admits") > 0]
    prob = require_shape(family.prob(thetas, X), (len(thetas), len(X)), "prob")
    low, high = family.mean_span
    inside = ((prob >= low) & (prob <= high)).all()
    require(inside, f"prob must lie in [{low:g}, {high:g}] wherever it admits θ.")
    if not family.response_distribution.binary:
        _check_counts(family.response_distribution)
    singly = np.vstack([family.prob(theta[None], X) for theta in thetas])
    require_close(singly, prob, "prob of a candidate depends on the others in its batch")
    jacobian = require_shape(family.jacobian(thetas[-1:], X), (1, len(X), k), "jacobian")
    for j, unit in enumerate(np.eye(k)):
        require_derivative(
            jacobian[:, :, j],
            lambda h: family.prob(thetas[-1:] + h * unit, X),
            "jacobian",
        )
    if isinstance(family, Link):
        round_trip = family.mean(family.link(LINK_PROBABILITIES.copy()))
        require_close(round_trip, LINK_PROBABILITIES, "link is not the inverse of mean")
    columns = family.sufficient(X)
    if columns is not None:
        natural = family.response_distribution.canonical_link.link(prob).T
        fitted = columns @ np.linalg.lstsq(columns, natural, rcond=None)[0]
        message = "the log-odds are not linear in the sufficient columns"
        require_close(fitted, natural, message, TOLERANCE)
