"""Intervals and bands for P(Y=1 | x)."""

from functools import partial

import numpy as np
import pandas as pd

from confsets import parallel
from confsets.errors import OptionError
from confsets.report.prediction import Prediction
from confsets.toolkit import Array, blocks, expit
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.intervals.combination import hull
from confsets_resampling.intervals.region import Region
from confsets_resampling.intervals.search import Effort
from confsets_resampling.profile.null import Combinations, LogOdds, Quantity
from confsets_resampling.profile.refits import SIDES, Refits
from confsets_resampling.rank_set import RankSet

# From this many points, searches of the joint region pool what they find, so each can be short.
MIN_POOLED_POINTS = 10
POOLED = Effort(islands=3, exploring=4, refining=4, polishing=2)


def quantity_at(family: ParametricFamily, x: Array) -> Quantity:
    """What rises with P(Y=1 | x): the index if there is one, and otherwise the log-odds."""
    if isinstance(family, IndexFamily):
        return Combinations(family.design(x[None]))
    return LogOdds(family, x)


def prob_bounds(
    rank_set: RankSet, X: Array, offset: Array, critical_count: int, simultaneous: bool
) -> Array:
    """Intervals for P(Y=1 | x) at each row of X: the refits', the projection's, or their hull."""
    region, n_jobs, family = rank_set.region, rank_set.n_jobs, rank_set.region.model.family
    distinct, place = np.unique(X, axis=0, return_inverse=True)
    work = partial(_refitted_bounds, rank_set.refits, rank_set.alpha(critical_count), simultaneous)
    quantities = [quantity_at(family, x) for x in distinct]
    bounds = np.array(parallel.run(work, quantities, n_jobs, "predictions")).reshape(-1, 2)
    bounds = bounds[place.ravel()]
    if isinstance(family, IndexFamily):
        bounds = np.clip(family.mean(bounds + offset[:, None]), *family.mean_span)
    else:
        bounds = expit(
            np.where(bounds * SIDES >= LogOdds.MAX_LOG_ODDS, np.inf * np.array(SIDES), bounds)
        )
    if not (simultaneous or rank_set.projected):
        return bounds
    return hull(bounds, projected_bounds(region, X, offset, critical_count, simultaneous, n_jobs))


def _refitted_bounds(refits: Refits, alpha: float, simultaneous: bool, quantity: Quantity) -> Array:
    if simultaneous:
        return refits.simultaneous(quantity, alpha)
    return np.array([refits.bound(quantity, side, alpha).value for side in SIDES])


def projected_bounds(
    region: Region, X: Array, offset: Array, critical_count: int, simultaneous: bool, n_jobs: int
) -> Array:
    """The range of P(Y=1 | x) over the region, for each row of X."""
    family = region.model.family
    distinct, place = np.unique(X, axis=0, return_inverse=True)
    if not (pieces := region.pieces(critical_count)):
        return np.full((len(X), 2), np.nan)
    pooled = simultaneous or not region.focuses or not isinstance(family, IndexFamily)
    points = [piece.outline(critical_count).boundary for piece in pieces] if pooled else []
    effort = POOLED if pooled and len(distinct) >= MIN_POOLED_POINTS else region.effort
    if isinstance(family, IndexFamily):
        design = family.design(distinct)
        project = partial(
            region.project, critical_count=critical_count, focused=not pooled, effort=effort
        )
        projections = parallel.run(project, list(design), n_jobs, "predictions")
        bounds = np.array([projection.bounds for projection in projections])
        if pooled:
            cloud = np.vstack(points + [projection.points for projection in projections])
            for part in blocks(len(cloud), len(design)):
                bounds = _widened(bounds, cloud[part] @ design.T)
        return np.clip(family.mean(bounds[place.ravel()] + offset[:, None]), *family.mean_span)
    for piece in pieces:
        search = partial(_extreme_thetas, piece, critical_count, effort)
        points += parallel.run(search, list(distinct), n_jobs, "predictions")
    cloud = np.vstack(points)
    bounds = np.full((len(distinct), 2), np.nan)
    for part in blocks(len(cloud), len(distinct)):
        bounds = _widened(bounds, family.prob(cloud[part], distinct))
    return np.asarray(np.clip(bounds[place.ravel()], 0, 1))


def _widened(bounds: Array, values: Array) -> Array:
    values = np.vstack([bounds.T, values])
    return np.column_stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def _extreme_thetas(region: Region, critical_count: int, effort: Effort, x: Array) -> Array:
    """The accepted θ with the lowest and highest probability at x.

    No ranker can focus here: the direction would have to come from the observed labels.
    """
    family, probe = region.model.family, region.probe(critical_count, None)
    assert probe is not None
    gradient = family.jacobian(probe.origin[None], x[None])[0, 0]

    def objective(sign: float, thetas: Array) -> Array:
        return np.asarray(sign * family.prob(thetas, x[None])[:, 0])

    return np.array(
        [region.extremes(probe, partial(objective, s), s * gradient, effort)[0] for s in (-1, 1)]
    )


class ExactPrediction(Prediction):
    """P(Y=1 | x) at new inputs, with finite-sample intervals; see `Prediction`.

    Examples
    --------
    >>> import confsets as cs
    >>> assay = {"dose": [1, 2, 3], "dead": [1, 5, 9], "alive": [9, 5, 1]}
    >>> res = cs.ExactModel.from_formula("dead + alive ~ dose", assay).fit(m=100, rng=0)
    >>> res.get_prediction({"dose": [2]}).conf_int().round(1)
       lower  upper
    0    0.3    0.7
    """

    def __init__(self, rank_set: RankSet, X: Array, offset: Array, index: pd.Index) -> None:
        self._rank_set, self._X, self._offset, self.index = rank_set, X, offset, index
        self.predicted_mean = rank_set.region.estimate.means(X, offset)
        self._found: dict[tuple[int, bool], Array] = {}

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        rank_set = self._rank_set
        key = rank_set.critical_count(alpha), simultaneous
        if key not in self._found:
            self._found[key] = prob_bounds(rank_set, self._X, self._offset, *key)
        return self._found[key]

    def decisions(self, alpha: float | None = None) -> pd.DataFrame:
        """What the simultaneous band says about classifying each input.

        Returns
        -------
        DataFrame
            `decision` is whether the event is the likelier label at the estimate, and `certain`
            whether the whole band agrees, so that this is the Bayes decision. `misclassification`
            is the chance that the decision is wrong, with its bounds beside it.
        """
        if not self._rank_set.region.model.family.response_distribution.binary:
            raise OptionError("decisions() classifies, so it needs a binary response.")
        low, high = self.conf_int(alpha, simultaneous=True).to_numpy().T
        event = self.predicted_mean > 0.5
        columns = {
            "decision": event,
            "certain": np.where(event, low > 0.5, high < 0.5),
            "misclassification": np.where(event, 1 - self.predicted_mean, self.predicted_mean),
            "misclassification_lower": np.where(event, 1 - high, low),
            "misclassification_upper": np.where(event, 1 - low, high),
        }
        return pd.DataFrame(columns, index=self.index)
