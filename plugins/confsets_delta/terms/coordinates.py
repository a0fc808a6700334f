"""The coordinates in which a smooth term's kernel measures distance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from confsets.toolkit import Array
from confsets_delta.terms.warp import Warp


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A number as it is or warped, a periodic one on a circle, and a factor as its dummies.

    Attributes
    ----------
    columns : tuple of int
    warps, periods, sizes : dict
        By column: a number's warp, a period, and a factor's number of levels.
    """

    columns: tuple[int, ...]
    warps: Mapping[int, Warp] = field(default_factory=dict)
    periods: Mapping[int, float] = field(default_factory=dict)
    sizes: Mapping[int, int] = field(default_factory=dict)

    def _of(self, j: int, x: Array) -> Array:
        if j in self.sizes:
            return np.asarray(x[:, None] == np.arange(self.sizes[j]), dtype=float)
        if j in self.periods:
            radius = self.periods[j] / (2 * np.pi)
            return np.asarray(radius * np.column_stack([np.cos(x / radius), np.sin(x / radius)]))
        return (self.warps[j](x) if j in self.warps else x)[:, None]

    def __call__(self, Z: Sequence[Array] | Mapping[int, Array]) -> Array:
        parts = [self._of(j, Z[j]) for j in self.columns]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    @property
    def owners(self) -> Array:
        """For each coordinate, its input's place in `columns`. An input has one bandwidth."""
        widths = [self.sizes.get(j, 2 if j in self.periods else 1) for j in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def unrolled(self, x: Array) -> Array:
        """A single input on the line along which its curve is smooth: warped, or as a phase."""
        j = self.columns[0]
        return x % self.periods[j] if j in self.periods else self._of(j, x)[:, 0]

    def of_unrolled(self, u: Array) -> Array:
        """The coordinates of points that `unrolled` has given."""
        return self._of(self.columns[0], u) if self.periods else u[:, None]
