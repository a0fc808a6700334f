"""Conformance checks for plugin authors. Each raises AssertionError naming what is wrong.

A check runs a method, so it lives with that method's plugin. This is the facade over them.
"""

from typing import Any

import numpy as np

from confsets.conformance import checking
from confsets_delta.checks import check_functional, check_kernel_family
from confsets_delta.family import KernelFamily
from confsets_kernels.checks import check_kernel
from confsets_resampling.checks import check_parametric_family, check_ranker
from confsets_resampling.families.base import ParametricFamily

__all__ = ["check_family", "check_functional", "check_kernel", "check_ranker"]

INPUT_RANGE = (0.1, 2)  # a judgement: positive, so that logarithms and rates of it are defined


def check_family(family: ParametricFamily | KernelFamily, X: Any = None) -> None:
    """Check a family's shapes, ranges and derivatives, and that it reaches a worker.

    Parameters
    ----------
    family : ParametricFamily or KernelFamily
        An instance of the family to check.
    X : (n, d) array, optional
        Inputs that suit the family, without an intercept; by default one, between 0.1 and 2.

    Examples
    --------
    >>> import confsets as cs
    >>> cs.testing.check_family(cs.family("probit"))
    """
    with checking(family, (ParametricFamily, KernelFamily)):
        rng = np.random.default_rng(0)
        inputs = rng.uniform(*INPUT_RANGE, (200, 1)) if X is None else np.reshape(X, (len(X), -1))
        if isinstance(family, ParametricFamily):
            check_parametric_family(family, inputs, rng)
        else:
            check_kernel_family(family, inputs, rng)
