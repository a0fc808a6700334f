"""What `get_prediction` returns."""

from abc import ABC, abstractmethod

import pandas as pd

from confsets.data.parameters import optional_alpha
from confsets.toolkit import Array


class Prediction(ABC):
    """The fitted mean at new inputs, with intervals for the true mean.

    Attributes
    ----------
    predicted_mean : (q,) array
    """

    predicted_mean: Array
    index: pd.Index

    @abstractmethod
    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        """The intervals as a (q, 2) array."""

    def conf_int(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The intervals, in columns `lower` and `upper`."""
        bounds = self.bounds(optional_alpha(alpha), simultaneous)
        return pd.DataFrame(bounds, index=self.index, columns=["lower", "upper"], copy=True)

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The mean and its interval at each input; with `simultaneous`, a band over them all."""
        frame = self.conf_int(alpha, simultaneous).add_prefix("mean_ci_")
        frame.insert(0, "mean", self.predicted_mean)
        return frame
