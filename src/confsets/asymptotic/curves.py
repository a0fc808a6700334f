"""Sets over many points: predictions, and curves along one input."""

from typing import TYPE_CHECKING

import pandas as pd

from confsets.asymptotic.ellipsoid import Ellipsoid, Known, Origin
from confsets.interfaces.kernel_family import Inference
from confsets.report import plots
from confsets.report.prediction import Prediction
from confsets.toolkit import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class KernelPrediction(Prediction):
    """A kernel fit's mean at new inputs; see `Prediction`.

    Examples
    --------
    >>> kernel_fit.get_prediction([1.0, 2.0]).se_mean.shape
    (2,)
    """

    def __init__(self, values: Ellipsoid, index: pd.Index) -> None:
        self._values, self._index = values, index
        self.predicted_mean = values._estimate.copy()
        self.se_mean = values._errors

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The fit's checks, and how many of the new inputs lie outside the data."""
        return self._values.diagnostics

    def _bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        return self._values._bounds(alpha, simultaneous)

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The mean, its error and its interval; with `simultaneous`, a band over all the inputs."""
        frame = super().summary_frame(alpha, simultaneous)
        frame.insert(1, "mean_se", self.se_mean)
        return frame


class Curve(Ellipsoid):
    """An `Ellipsoid` whose values trace a curve along one input.

    Attributes
    ----------
    grid : pandas.Index
        The input's values.

    Examples
    --------
    >>> kernel_fit.partial_dependence("x", grid=[1.0, 2.0, 3.0]).summary_frame().shape
    (3, 4)
    """

    def __init__(self, inference: Inference, title: str, origin: Origin, grid: pd.Index) -> None:
        super().__init__(Known(inference), title, origin)
        self.grid = grid

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The curve, its error and its interval at each point of the grid."""
        return KernelPrediction(self, self.grid).summary_frame(alpha, simultaneous)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve with its pointwise and simultaneous bands."""
        if not pd.api.types.is_float_dtype(self.grid):
            return self.plot_intervals(ax)
        ax = plots.canvas(ax, self.grid.name, self._title)
        pointwise, band = self._bounds(None, False), self._bounds(None, True)
        return plots.bands(ax, self.grid.to_numpy(), self._estimate, pointwise, band, self.level)
