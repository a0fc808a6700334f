"""An exact test of predicted probabilities."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets import limits, seeds
from confsets.core import registry
from confsets.core.check import Check, diagnostics_table, warning_notes
from confsets.core.ranker import Ranker
from confsets.data import tables
from confsets.data.parameters import FloatSeries, optional_alpha, read_alpha
from confsets.report.results import sample_facts
from confsets.report.summary import Summary, percent, show, show_pvalue
from confsets.toolkit import Array
from confsets_resampling.calibration import reliability
from confsets_resampling.calibration.measures import MEASURES, Measures
from confsets_resampling.calibration.predictions import read_predictions
from confsets_resampling.calibration.ranking import Ranking
from confsets_resampling.engine.labels import DEFAULT_ALPHA, read_m, top_rank
from confsets_resampling.rankers.base import StreamingRanker

# Judgement: the test is repeated without its least likely outcome only if a calibrated model
# expects fewer than this many outcomes as unlikely. A commoner one could only decide a close call.
MAX_EXPECTED_AS_UNLIKELY = 1.0


class CalibrationResults:
    """The outcome of `calibration_test`.

    Attributes
    ----------
    pvalue : float
        Ties count in the predictions' favour.
    nobs, m, seed : int
    level : float
        That of the verdicts, the intervals and the plot's envelope.

    Examples
    --------
    Ten events in 100 rows, where 20 were predicted:

    >>> import confsets as cs
    >>> test = cs.calibration_test([1] * 10 + [0] * 90, [0.2] * 100, rng=0)
    >>> test.conf_int().loc["observed / expected"].round(2).to_dict()
    {'lower': 0.25, 'upper': 0.88}
    """

    def __init__(self, ranking: Ranking, top: int, index: pd.Index | None) -> None:
        self.pvalue = ranking.pvalue
        self.level = top / ranking.m
        self.nobs, self.m, self.seed = ranking.sample.nobs, ranking.m, ranking.seed
        self._ranking = ranking
        self._top = top  # the largest rank that is accepted
        self._index = index
        self._measures = Measures(ranking.sample.y, ranking.prob, self.m, self.seed)
        self._bounds: dict[float, Array] = {}

    def _accepts(self, pvalue: float) -> bool:
        return round(pvalue * self.m) > self.m - self._top

    def _verdict(self) -> str:
        if self._accepts(self.pvalue):
            return "The test finds no sign of miscalibration."
        strongest = self._ranking.strongest_sign
        sign = f" The strongest sign is {strongest}." if strongest else ""
        return (
            f"The predictions are miscalibrated.{sign} .plot() shows where they are off on average."
        )

    def _influential_row(self) -> list[Check]:
        """A warning if the test rejects, but would not without its least likely outcome."""
        if self._accepts(self.pvalue) or self.nobs == 1:
            return []
        ranking, sample = self._ranking, self._ranking.sample
        row = int(ranking.outcome_probabilities.argmin())
        probability = ranking.outcome_probabilities[row]
        rarer = np.minimum(ranking.prob, 1 - ranking.prob)
        if rarer[rarer <= probability].sum() >= MAX_EXPECTED_AS_UNLIKELY:
            return []
        pvalue = ranking.without(row).pvalue
        if not self._accepts(pvalue):
            return []
        place = row if sample.rows is None else sample.rows[row]
        name = f"at position {place}" if self._index is None else f"labelled {self._index[place]}"
        meaning = (
            f"The rejection rests on the row {name}, whose outcome was given a probability of "
            f"{probability:.2g}. Without it, p = {pvalue:.2g}. Check that row."
        )
        return [Check("one row", pvalue, meaning, False)]

    @cached_property
    def _checks(self) -> Sequence[Check]:
        checks = [Check("exact test", self.pvalue, self._verdict(), self._accepts(self.pvalue))]
        bounds = self.conf_int()
        for name, (ideal, meaning) in MEASURES.items():
            low, high = bounds.loc[name].to_numpy()
            ok = None if ideal is None or np.isnan(low) else bool(low <= ideal <= high)
            if ok is False:
                meaning = f"Its interval leaves out {ideal}. {meaning}"
            checks.append(Check(name, self.measures[name], meaning, ok))
        n_impossible = int(np.count_nonzero(self._ranking.outcome_probabilities == 0))
        if n_impossible:
            meaning = "Some outcomes were given a probability of exactly 0, which alone rejects."
            checks.append(Check("impossible outcomes", n_impossible, meaning, False))
        return checks + self._influential_row()

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The test's verdict and each measure. `ok` is missing for a measure that is not tested."""
        return diagnostics_table(self._checks)

    @property
    def measures(self) -> FloatSeries:
        """Observed over expected, the intercept and slope, the Brier score and the c-statistic."""
        return pd.Series(self._measures.estimates, list(MEASURES), copy=True)

    def conf_int(self, alpha: float | None = None) -> pd.DataFrame:
        """An interval for each of the `measures`, in the population that the rows came from."""
        alpha = optional_alpha(alpha) or (self.m - self._top) / self.m
        if alpha not in self._bounds:
            self._bounds[alpha] = self._measures.bounds(alpha)
        return pd.DataFrame(self._bounds[alpha], list(MEASURES), ["lower", "upper"], copy=True)

    def summary(self) -> Summary:
        """The p-value, the measures with their intervals, and what drove any rejection."""
        sample = self._ranking.sample
        against = "the prediction and the inputs" if sample.X.shape[1] else "the prediction"
        facts = [
            *sample_facts(sample),
            ("Events", f"{sample.y.sum():.0f}, of {show(self._ranking.prob.sum())} expected"),
            ("Against", against),
            ("p-value", show_pvalue(self.pvalue, 1 / self.m)),
            ("Level", percent(self.level)),
            ("Label sets", self.m),
            ("Seed", self.seed),
        ]
        note = (
            "The test is exact at any sample size if the model was not trained on these rows. "
            "The intervals are each for one measure."
        )
        table = self.measures.to_frame("value").join(self.conf_int())
        return Summary("Exact calibration test", facts, table, [note, *warning_notes(self._checks)])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The smoothed event rate in a simultaneous null envelope, over a histogram."""
        return reliability.plot(self._ranking.labels, self._ranking.prob, self._top, ax)

    def __repr__(self) -> str:
        return f"<CalibrationResults: p = {self.pvalue:g}; see .summary()>"


def calibration_test(
    y: Any,
    prob: Any,
    X: Any = None,
    m: int = 1000,
    rng: seeds.Seed = None,
    *,
    alpha: float | None = None,
    ranker: str | Ranker = "calibration",
    missing: str = "raise",
    event: Any = None,
) -> CalibrationResults:
    r"""Test exactly, and without bins, whether held-out predictions are the true probabilities.

    It draws m - 1 sets of labels from the predictions. With the ranker's scores Z, of which the
    observed labels have :math:`Z_0`, the p-value is

    .. math:: p = \frac{1 + \#\{i \ge 1 : Z_i \ge Z_0\}}{m}.

    Parameters
    ----------
    y : (n,) array or Series
        A binary response.
    prob : (n,) or (n, 2) array
        The predicted probability of the event, or the two columns of `predict_proba`.
    X : array or frame, optional
        Inputs. With them the test also looks for errors that cancel at each prediction.
    m, rng, missing, event
        As for `ExactModel`.
    alpha : float, optional
        For the verdicts, intervals and plot: 0.05, or 1/m if that is larger.
    ranker : str or Ranker

    Examples
    --------
    Events that occur with the square of the predicted probability:

    >>> import numpy as np
    >>> import confsets as cs
    >>> rng = np.random.default_rng(0)
    >>> prob = rng.uniform(size=500)
    >>> cs.calibration_test(rng.random(500) < prob**2, prob, rng=0).pvalue
    0.001
    """
    m = read_m(m)
    seed = seeds.as_seed(rng)
    top = top_rank(max(DEFAULT_ALPHA, 1 / m) if alpha is None else read_alpha(alpha), m)
    chosen = registry.resolve("ranker", Ranker, ranker)
    sample, predictions = read_predictions(y, prob, X, missing, event)
    where = "a calibration test" if isinstance(chosen, StreamingRanker) else "an exact model"
    limits.enforce(f"labels (m times n) in {where}", m * sample.nobs, "Lower m.")
    index = y.index if tables.has_index(y) else None
    return CalibrationResults(Ranking(sample, predictions, chosen, m, seed), top, index)
