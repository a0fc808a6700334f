"""The options of a kernel fit, as its family receives them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array


class Times(NamedTuple):
    """The rows' times. `days` says that the values are dates or durations, in days."""

    name: str
    values: Array
    days: bool


@dataclass(frozen=True)
class FitOptions:
    """The user's choices for a kernel fit; see `KernelModel`.

    `curve_kernel` is the kernel for a term of one input, or None for the default spline. `time` is
    the rows' `Times`, False if they have no order, or None to look.
    """

    kernel: Kernel
    penalty: str | float | tuple[float, ...] = "auto"
    intercept: bool = True
    cov_type: str = "robust"
    max_rank: int | None = None
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    curve_kernel: Kernel | None = None
    time: Times | Literal[False] | None = None
