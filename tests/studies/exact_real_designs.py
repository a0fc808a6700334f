"""Effects, strata and rates on random real tables, beside statsmodels' large-sample answers."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from kernel_real_tables import tables
from shared import options, show
from statsmodels.discrete.conditional_models import ConditionalLogit

import confsets as cs

MAX_ROWS = 150
SET_SIZE = 4


class Unsuited(Exception):
    """The comparison does not apply to this table."""


def effect(data, X):
    ours = cs.ExactModel(data.event, X).fit(rng=0).average_effect(X.columns[0])
    peer = sm.Logit(data.event, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True)
    return ours, peer.margeff[0], peer.conf_int()[0]


def strata(data, X):
    """Sets are matched on the numeric response."""
    sets = data.y.rank(method="first") // SET_SIZE
    ours = cs.ExactModel(data.event, X, strata=sets).fit(rng=0)
    if np.isinf(ours.params).any():  # the peer has no answer
        return ours, np.nan, [np.nan, np.nan]
    peer = ConditionalLogit(data.event, X, groups=sets).fit(method="newton", disp=0)
    return ours, peer.params.iloc[0], peer.conf_int().iloc[0]


def rates(data, X):
    ours = cs.ExactModel(data.y, X, "poisson").fit(rng=0, dispersion=False)
    peer = sm.GLM(data.y, sm.add_constant(X), sm.families.Poisson()).fit()
    return ours, peer.params.iloc[1], peer.conf_int().iloc[1]


def dispersed(data, X):
    """Only where extra variation is found. The interval is set against the negative binomial's."""
    ours = cs.ExactModel(data.y, X, "poisson").fit(rng=0)
    design = sm.add_constant(X)
    if not ours._rank_set.refits.overdispersion:
        raise Unsuited
    try:
        bounds = sm.NegativeBinomial(data.y, design).fit(disp=0, maxiter=500).conf_int().iloc[1]
    except np.linalg.LinAlgError:  # the peer has no answer
        bounds = [np.nan, np.nan]
    return ours, rates(data, X)[1], bounds


def compare(work, name, data):
    """One row of the report, or None if the model does not suit the table."""
    data = data[:MAX_ROWS]
    row = {"model": work.__name__, "table": name, "failed": False}
    X = data.filter(like="x").select_dtypes("number").iloc[:, :3]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", category=RuntimeWarning, module="confsets")
            ours, estimate, bounds = work(data, (X - X.mean()) / X.std())
            found = ours.t_test({X.columns[0]: 0}).table.iloc[0]
    except cs.DataError, Unsuited:  # as for a column that no stratum varies
        return None
    except (cs.ConfsetsError, Warning, np.linalg.LinAlgError) as error:
        return row | {"failed": f"{type(error).__name__}: {error}"[:90]}
    if not np.isfinite(found.estimate):
        return row
    width = np.ptp(np.asarray(bounds))
    return row | {
        "gap": abs(found.estimate - estimate) / width,
        "width": (found.upper - found.lower) / width,
    }


def summary(label, rows):
    row = {"model": label, "tables": len(rows), "failed": int(rows.failed.astype(bool).sum())}
    row |= {"largest gap": rows.gap.max(), "median width": rows.width.median()}
    return row | {"least": rows.width.min(), "most": rows.width.max()}


if __name__ == "__main__":
    args = options(__doc__, reps=80)
    cases = []
    for name, data in tables(args.seed, args.reps).items():
        counts = data.y.min() >= 0 and not (data.y % 1).any() and data.y.sum() < 1e9
        works = [effect, strata] if "event" in data else []
        if counts:
            works += [rates, dispersed]
        cases += [delayed(compare)(work, name, data) for work in works]
    found = pd.DataFrame(filter(None, Parallel(args.jobs)(cases)))
    show(summary(*pair) for pair in found.groupby("model", sort=False))
    odd = found.failed.astype(bool) | (found.gap > 0.01) | ~found.width.between(0.5, 2)
    show(found[odd].to_dict("records"))
