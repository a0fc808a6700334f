"""Sets over many points: predictions, and curves along one input."""

from typing import TYPE_CHECKING

import pandas as pd

from confsets.core.check import diagnostics_table
from confsets.report import plots
from confsets.report.prediction import Prediction
from confsets.report.results import Origin
from confsets.toolkit import Array
from confsets_delta.sets.ellipsoid import Ellipsoid
from confsets_delta.sets.wald import WaldSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class KernelPrediction(Prediction):
    """A kernel fit's mean at new inputs; see `Prediction`.

    Examples
    --------
    >>> kernel_fit.get_prediction([1.0, 2.0]).se_mean.shape
    (2,)
    """

    def __init__(self, values: WaldSet, index: pd.Index) -> None:
        self._values, self.index = values, index
        self.predicted_mean, self.se_mean = values.estimate.copy(), values.errors

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The fit's checks, and how many of the new inputs lie outside the data."""
        return diagnostics_table(self._values.checks)

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        return self._values.bounds(alpha, simultaneous)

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

    def __init__(self, wald_set: WaldSet, title: str, origin: Origin, grid: pd.Index) -> None:
        super().__init__(wald_set, title, origin)
        self.grid, self._prediction = grid, KernelPrediction(wald_set, grid)

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The curve, its error and its interval at each point of the grid."""
        return self._prediction.summary_frame(alpha, simultaneous)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve with its pointwise and simultaneous bands."""
        if not pd.api.types.is_float_dtype(self.grid):
            return self.plot_intervals(ax)
        ax = plots.canvas(ax, self.grid.name, self.title)
        pointwise, band = (self._prediction.bounds(None, joint) for joint in (False, True))
        return plots.bands(
            ax, self.grid.to_numpy(), self.params.to_numpy(), pointwise, band, self.level
        )
