"""Results carry real types, so mypy checks a script like this one."""

from typing import assert_type

import numpy as np
import pandas as pd

import confsets as cs

x = np.linspace(-2, 2, 60)
y = np.random.default_rng(0).random(60) < 1 / (1 + np.exp(-2 * x))

exact = assert_type(cs.ExactModel(y, x).fit(rng=0), cs.ExactResults)
assert_type(exact.conf_int(), pd.DataFrame)
assert_type(exact.contains([0.0, 2.0]), bool)
assert_type(exact.summary().as_latex(), str)
assert_type(exact.inverse(0.5).lower, float)

kernel = cs.KernelModel.from_formula("y ~ x", {"y": y, "x": x}).fit()
slope = assert_type(kernel.conf_set("gradient", at=[0.0]), cs.Ellipsoid)
assert_type(slope.bse, "pd.Series[float]")
print(assert_type(cs.calibration_test(y, exact.predict(x), rng=0).pvalue, float))
