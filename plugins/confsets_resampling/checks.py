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

TRUTH = np.array([-0.3, 1.0])
FALSEHOODS = np.array([[1.7, 1.0], [-0.3, -1.5]])
M = 40
# So many even quantiles give a distribution's mean and variance to this share.
QUANTILES, MOMENTS = 20_000, 0.02


def check_ranker(ranker: Ranker) -> None:
    """Check a ranker on a logit model with an intercept and one input.

    It must give one score a row, keep no state, leave itself unchanged in `prepare` and `focus`,
    agree with its fast path, reject plainly false parameters, and reach a worker.

    Examples
    --------
    >>> cs.testing.check_ranker(cs.ranker("knn"))
    """
    with checking(ranker, Ranker):
        rng = np.random.default_rng(0)
        X = np.column_stack([np.ones(300), rng.uniform(-2, 2, 300)])
        X.flags.writeable = False
        model = Candidate(TRUTH, X, registry.family("logit"))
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
        ranks = Engine(model, labels, prepared).ranks(FALSEHOODS)
        require(
            (ranks == M).any(),
            f"it has no power: two plainly false parameters got ranks {ranks} of {M}. A larger "
            "score must mean a worse fit.",
        )


def _state(ranker: Ranker) -> dict[str, object]:
    return {name: value for name, value in vars(ranker).items() if not callable(value)}


def _check_scores(ranker: Ranker, model: Candidate, labels: Labels) -> None:
    thetas = np.vstack([TRUTH, TRUTH + 0.2, FALSEHOODS])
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
    require_close(fast, fresh, "its fast path disagrees with scores", 1e-6)


def _check_counts(distribution: Distribution) -> None:
    means, shares = np.array([0.3, 2.0, 9.0]), (np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES
    draws = distribution.draw(np.tile(shares, len(means)), means)
    require_close(draws.mean(axis=0), means, "its draws do not have the mean asked for", MOMENTS)
    require_close(
        draws.var(axis=0),
        distribution.variance(means),
        "variance is not that of its draws",
        MOMENTS,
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
    if family.takes_intercept:
        X = np.column_stack([np.ones(len(X)), X])
    k = len(family.names([f"x{j + 1}" for j in range(X.shape[1])]))
    start = require_shape(family.start(X), (k,), "start, with one value a name,")
    require(family.admits(start[None], X).all(), "it must admit its own start.")
    thetas = np.vstack([start, start + 0.1 * (np.abs(start) + 0.5) * rng.normal(size=(6, k))])
    thetas = thetas[require_shape(family.admits(thetas, X), (7,), "admits") > 0]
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
        levels = np.linspace(0.05, 0.95, 7)
        require_close(family.mean(family.link(levels)), levels, "link is not the inverse of mean")
    if (columns := family.sufficient(X)) is not None:
        odds = family.response_distribution.canonical_link.link(prob).T
        fitted = columns @ np.linalg.lstsq(columns, odds, rcond=None)[0]
        require_close(fitted, odds, "the log-odds are not linear in the sufficient columns", 1e-6)
