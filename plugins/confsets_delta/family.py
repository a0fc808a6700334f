"""What `KernelModel` asks of a family, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import pandas as pd

from confsets.core.check import Check
from confsets.core.family import Family
from confsets.core.functional import Functional
from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.inference import Inference
from confsets_delta.options import FitOptions


class KernelFit(ABC):
    """A finished kernel fit.

    Attributes
    ----------
    function : FittedFunction
    penalty : float
    bandwidth : (d,) array
    target : str
        What the sets cover, in a few words.
    checks : sequence of Check
    edf : float
        The effective degrees of freedom, if they are known.
    facts, notes : sequence
        What the summary adds: pairs of a label and a value, and sentences.
    """

    function: FittedFunction
    penalty: float
    bandwidth: Array
    target: str
    checks: Sequence[Check]
    edf: float = float("nan")
    facts: Sequence[tuple[str, object]] = ()
    notes: Sequence[str] = ()

    def term_table(self) -> pd.DataFrame | None:
        """The columns of `KernelResults.terms` and `df_constraint`, if the fit tests its terms."""
        return None

    def deviance_explained(self) -> float:
        """See `KernelResults.deviance_explained`; NaN if the fit has no loss."""
        return float("nan")

    @abstractmethod
    def infer(self, functional: Functional) -> Inference:
        """The functional's estimate, covariance and degrees of freedom."""


class KernelFamily(Family, ABC):
    """A family for `KernelModel`. Most authors extend `confsets_delta.Loss` instead.

    Attributes
    ----------
    binary : bool
        Whether the response is coded as 0 and 1 before the family sees it.
    """

    binary = False

    @abstractmethod
    def fit(self, sample: Sample, options: FitOptions) -> KernelFit:
        """Tune and fit."""
