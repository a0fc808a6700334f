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
from confsets.core.sample import Sample
from confsets.data.parameters import FloatSeries, read_alpha
from confsets.errors import refuse_options
from confsets.report.results import sample_facts
from confsets.report.summary import Summary, percent, show_pvalue
from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.calibration import reliability
from confsets_resampling.calibration.predictions import read_predictions
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.labels import Labels, read_m, top_rank
from confsets_resampling.engine.scoring import checked
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.rankers.base import StreamingRanker


class Given(ParametricFamily):
    """The family with no parameters and one member: the predictions under test."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return []

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.predictions[None]


class CalibrationResults:
    """The outcome of `calibration_test`.

    Attributes
    ----------
    pvalue : float
        Ties count in the predictions' favour.
    nobs, m, seed : int
    level : float
        That of the plot's envelope.

    Examples
    --------
    >>> test = cs.calibration_test([0, 1, 1, 0], [0.2, 0.7, 0.9, 0.4], rng=0)
    >>> round(test.measures["Brier score"].item(), 3)
    0.075
    """

    def __init__(
        self, sample: Sample, prob: Array, labels: Labels, pvalue: float, top: int
    ) -> None:
        self._sample, self._prob, self._labels, self._top = sample, prob, labels, top
        self.pvalue, self.level = pvalue, top / labels.m
        self.nobs, self.m, self.seed = sample.nobs, labels.m, labels.seed

    @cached_property
    def _checks(self) -> Sequence[Check]:
        holds = round(self.pvalue * self.m) > self.m - self._top
        verdict = (
            "The test finds no sign of miscalibration."
            if holds
            else "The predictions are miscalibrated; .plot() shows where they are off on average."
        )
        exact = Check("exact test", self.pvalue, verdict, holds)
        return [exact, *reliability.measures(self._sample.y, self._prob)]

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The test's verdict and each measure, with what it means for you."""
        return diagnostics_table(self._checks)

    @property
    def measures(self) -> FloatSeries:
        """The observed-to-expected ratio, calibration intercept and slope, and Brier score."""
        return pd.Series({check.name: check.value for check in self._checks[1:]}, dtype=float)

    def summary(self) -> Summary:
        """The p-value, and the usual measures of calibration."""
        against = "the prediction" + " and the inputs" * bool(self._sample.X.shape[1])
        facts = [
            *sample_facts(self._sample),
            ("Against", against),
            ("p-value", show_pvalue(self.pvalue, 1 / self.m)),
            ("Label sets", self.m),
            ("Seed", self.seed),
        ]
        note = (
            "The test is exact at any sample size if the model was not trained on these rows. "
            f"Verdicts are at the {percent(1 - self.level)} level."
        )
        table = self.measures.to_frame("value")
        return Summary("Exact calibration test", facts, table, [note, *warning_notes(self._checks)])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The smoothed event rate against the prediction, in a simultaneous null envelope."""
        return reliability.plot(self._labels, self._prob, self._top, ax)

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
    **unknown: Any,
) -> CalibrationResults:
    """Test exactly, and without bins, whether held-out predictions are the true probabilities.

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
        For the verdict and the plot: 0.05, or 1/m if that is larger.
    ranker : str or Ranker

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> prob = rng.uniform(size=500)
    >>> cs.calibration_test(rng.random(500) < prob**2, prob, rng=0).pvalue
    0.001
    """
    refuse_options(calibration_test, unknown)
    m, seed = read_m(m), seeds.as_seed(rng)
    top = top_rank(max(0.05, 1 / m) if alpha is None else read_alpha(alpha), m)
    chosen = registry.resolve("ranker", Ranker, ranker)
    sample, predictions = read_predictions(y, prob, X, missing, event)
    where = "a calibration test" if isinstance(chosen, StreamingRanker) else "an exact model"
    limits.enforce(f"labels (m times n) in {where}", m * sample.nobs, "Lower m.")

    candidate = Candidate(np.empty(0), sample.X, Given(predictions))
    chosen = chosen.bind(candidate.family, sample.X).prepare(sample.X, seeds.stream(seed, "ranker"))
    labels = Labels(BERNOULLI, sample.y, m, seed)
    if isinstance(chosen, StreamingRanker):
        scores = chosen.scores_from_blocks(labels.stream(predictions), candidate)
    else:
        scores = chosen.scores(labels.matrix(predictions), candidate)
    pvalue = float(labels.support(checked(scores, (m,), chosen)[None])[0] / m)
    return CalibrationResults(sample, predictions, labels, pvalue, top)
