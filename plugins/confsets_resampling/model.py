"""Parametric models for labels and counts, with finite-sample regions."""

from dataclasses import replace

import numpy as np

from confsets import limits, seeds
from confsets.data.parameters import read_alpha
from confsets.errors import OptionError
from confsets.toolkit import number
from confsets_resampling.engine.counts import BinomialProportion, PooledLabels
from confsets_resampling.engine.labels import (
    DEFAULT_ALPHA,
    Labels,
    StratifiedLabels,
    read_m,
    top_rank,
)
from confsets_resampling.intervals.region import Region
from confsets_resampling.rank_set import RankSet
from confsets_resampling.rankers.score import Score, VaryingScore
from confsets_resampling.results import ExactResults
from confsets_resampling.specification import ROW_LIMIT, Specification
from confsets_resampling.stratified import one_row_per_trial

# A judgement on time: drawing a binomial count costs about as much as updating this many labels,
# and is worth it only past so many trials in all.
TRIALS_PER_DRAW = 20
MIN_POOLED_TRIALS = 2000


class ExactModel(Specification):
    """A regression of labels or counts, whose region is exact at any sample size (Tamás 2020).

    Parameters
    ----------
    y : (n,) array or Series
        0/1, -1/+1, bool or two labels; for `"poisson"`, counts.
    X : (n,) or (n, d) array, or a frame
    family : str or ParametricFamily
    ranker : str or Ranker
    intercept : bool
        Whether to put `Intercept` in front, if the family takes one and no column is constant.
    offset, exposure : array or column name, optional
        The offset, and the logarithm of the exposure, are added to the linear index.
    strata : array or column name, optional
        Strata or matched sets. Each has its own intercept, which conditioning removes.
    missing : "raise" or "drop"
    event : optional
        The label that counts as 1; by default the later in sorted or category order.
    dispersion : bool, optional
        Whether to allow for counts that vary more than binomial or Poisson ones. By default an
        exact test decides.

    Examples
    --------
    None of 12 controls had the event, and 5 of 12 treated patients did. The estimated odds ratio is
    infinite, but it has a finite lower limit:

    >>> import confsets as cs
    >>> trial = {"ill": [0, 5], "well": [12, 7], "treated": [0, 1]}
    >>> res = cs.ExactModel.from_formula("ill + well ~ treated", trial).fit(rng=0)
    >>> res.odds_ratios().loc["treated"].round(1).to_dict()
    {'odds_ratio': inf, 'lower': 1.7, 'upper': inf}
    """

    def fit(
        self,
        alpha: float | None = None,
        m: int = 1000,
        rng: seeds.Seed = None,
        ranks: tuple[int, int] | None = None,
        n_jobs: int = 1,
        dispersion: bool | None = None,
    ) -> ExactResults:
        """Fix the region. Intervals and diagnostics are computed when first used.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the level, which is rounded up to a multiple of 1/m.
        m : int
            The number of label sets in the joint region, the observed one included. The default
            ranker's intervals draw a few times as many. No p-value is below 1/m.
        rng : int or Generator, optional
            Without one a fresh seed is drawn, which the summary prints.
        ranks : (p, q), optional
            In place of `alpha`: accept the ranks from p to q.
        n_jobs : int
            joblib workers for searches and scans; the results do not depend on it.
        dispersion : bool, optional
            In place of the model's.
        """
        m = read_m(m)
        if m < self.ranker.fewest_sets:
            raise OptionError(f"This ranker needs m of at least {self.ranker.fewest_sets}.")
        ranks = _read_ranks(ranks, alpha, m)
        dispersion = self.dispersion if dispersion is None else self.read_dispersion(dispersion)
        region = self._region(m, seeds.as_seed(rng))
        return ExactResults(self, RankSet(self, region, ranks, dispersion, n_jobs))

    def _pools_trials(self) -> bool:
        """Whether each cell's events are drawn at once, which only the default ranker allows."""
        if self.stratified or not isinstance(self.ranker, Score):
            return False
        many = self.sample.nobs > max(MIN_POOLED_TRIALS, TRIALS_PER_DRAW * len(self.cells.trials))
        return many and self.family.response_distribution.binary

    def _region(self, m: int, seed: int) -> Region:
        """The rank test, with a row for each trial unless they are pooled."""
        cells, distribution = self.cells, self.family.response_distribution
        pooled = self._pools_trials()
        n = len(cells.trials) if pooled else self.sample.nobs
        limits.enforce(
            ROW_LIMIT, n, "Here each trial is a row. Use the default ranker on pooled counts."
        )
        limits.enforce("labels (m times n) in an exact model", m * n, "Lower m.")
        labels: Labels
        if self.stratified:
            trials = one_row_per_trial(cells)
            labels = StratifiedLabels(distribution, trials.events, m, seed)
            return Region(trials.model, labels, self.ranker, cells)
        if pooled:
            labels = PooledLabels(BinomialProportion(cells.trials), cells.proportions, m, seed)
            ranker = VaryingScore.for_family(self.family, cells.model.X)
            return Region(cells.model, labels, ranker, cells)
        if isinstance(self.ranker, Score):
            rows = np.argsort(self.cell_codes, kind="stable")
        else:  # another ranker may rely on the user's order
            rows = np.arange(len(self.cell_codes))
        rows = np.repeat(rows, self.start.sizes[rows].astype(int))
        model = replace(self.start.on_rows(rows), trials=None)
        labels = Labels(distribution, self.sample.y[rows], m, seed)
        return Region(model, labels, self.ranker, cells)


def _read_ranks(ranks: tuple[int, int] | None, alpha: float | None, m: int) -> tuple[int, int]:
    """The lowest and the highest rank that the region accepts."""
    if ranks is None:
        return 1, top_rank(read_alpha(DEFAULT_ALPHA if alpha is None else alpha), m)
    if alpha is not None:
        raise OptionError("Give alpha or ranks, not both: the ranks set the level.")
    if np.shape(ranks) != (2,):
        raise OptionError(f"ranks must be a pair (p, q); got {ranks!r}.")
    p = int(number("p in ranks=(p, q)", ranks[0], 0, m + 1, whole=True))
    q = int(number("q in ranks=(p, q)", ranks[1], p - 1, m + 1, whole=True))
    return p, q
