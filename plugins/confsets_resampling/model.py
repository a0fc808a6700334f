"""Parametric models for labels and counts, with finite-sample regions."""

from dataclasses import replace
from typing import Any

import numpy as np

from confsets import limits, seeds
from confsets.data.parameters import read_alpha
from confsets.errors import OptionError, refuse_options
from confsets.toolkit import number
from confsets_resampling.engine.counts import CountLabels, Shares
from confsets_resampling.engine.labels import Labels, StratifiedLabels, read_m, top_rank
from confsets_resampling.intervals.region import Region
from confsets_resampling.rank_set import RankSet
from confsets_resampling.rankers.score import Score, moving_score
from confsets_resampling.results import ExactResults
from confsets_resampling.specification import ROWS, Specification
from confsets_resampling.stratified import one_row_a_trial

# Drawing a count costs as much as turning this many labels, and pays from so many trials in all.
TRIALS_A_DRAW, FEW_TRIALS = 20, 2000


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
    >>> res = cs.ExactModel([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]).fit(rng=0)
    >>> float(res.conf_int().loc["x1", "upper"])
    inf
    """

    def fit(
        self,
        alpha: float | None = None,
        m: int = 1000,
        rng: seeds.Seed = None,
        ranks: tuple[int, int] | None = None,
        n_jobs: int = 1,
        dispersion: bool | None = None,
        **unknown: Any,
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
        refuse_options(ExactModel.fit, unknown)
        m = read_m(m)
        if m < self.ranker.fewest_sets:
            raise OptionError(f"This ranker needs m of at least {self.ranker.fewest_sets}.")
        if ranks is None:
            ranks = 1, top_rank(read_alpha(0.05 if alpha is None else alpha), m)
        elif alpha is not None:
            raise OptionError("Give alpha or ranks, not both: the ranks set the level.")
        elif np.shape(ranks) != (2,):
            raise OptionError(f"ranks must be a pair (p, q); got {ranks!r}.")
        p = int(number("p in ranks=(p, q)", ranks[0], 0, m + 1, whole=True))
        q = int(number("q in ranks=(p, q)", ranks[1], p - 1, m + 1, whole=True))
        dispersion = self.dispersion if dispersion is None else self.read_dispersion(dispersion)
        region = self._region(m, seeds.as_seed(rng))
        return ExactResults(self, RankSet(self, region, (p, q), dispersion, n_jobs))

    def _region(self, m: int, seed: int) -> Region:
        """The rank test, with a row for each trial unless the default ranker can pool very many."""
        cells, nobs, default = self.cells, self.sample.nobs, isinstance(self.ranker, Score)
        distribution = self.family.response_distribution
        pooled = default and nobs > max(FEW_TRIALS, TRIALS_A_DRAW * len(cells.trials))
        pooled &= distribution.binary and not self.stratified
        n = len(cells.trials) if pooled else nobs
        limits.enforce(
            ROWS, n, "Here each trial is a row. Use the default ranker on pooled counts."
        )
        limits.enforce("labels (m times n) in an exact model", m * n, "Lower m.")
        if self.stratified:
            each = one_row_a_trial(cells)
            within = StratifiedLabels(distribution, each.events, m, seed)
            return Region(each.model, within, self.ranker, cells)
        if pooled:
            labels = CountLabels(Shares(cells.trials), cells.shares, m, seed)
            return Region(cells.model, labels, moving_score(self.family, cells.model.X), cells)
        # Another ranker may rely on the user's order.
        rows = np.argsort(self.places, kind="stable") if default else np.arange(len(self.places))
        rows = np.repeat(rows, self.start.sizes[rows].astype(int))
        model = replace(self.start.on_rows(rows), trials=None)
        return Region(model, Labels(distribution, self.sample.y[rows], m, seed), self.ranker, cells)
