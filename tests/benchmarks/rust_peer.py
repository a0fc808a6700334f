"""Print mgcv-rust's time for a table, a family and the smooth inputs. `terms.py` runs this."""

import sys

import pandas as pd
from mgcv_rust import Gam
from timing import seconds

path, family, *smooth = sys.argv[1:]
X = pd.read_csv(path, dtype=float)
y = X.pop("y").to_numpy()
bases = {name: "parametric" for name in X if name not in smooth}


def work():
    Gam(family=family, predictor_basis_map=bases).fit(X, y).predict_ci(X[:100])


try:
    print(seconds(work))
except ValueError, RuntimeError:  # it fails on some tables
    print("nan")
