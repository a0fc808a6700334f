"""Monte Carlo studies."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confsets import parallel, seeds
from confsets.toolkit import blocks, number

Trial = Callable[[np.random.Generator], Any]
TASKS = 200  # a judgement: about so many batches keep workers and the progress bar busy


def coverage_study(
    trial: Trial, reps: int, rng: seeds.Seed = None, n_jobs: int = 1
) -> pd.DataFrame:
    """Repeat an experiment, and average what it returns.

    Parameters
    ----------
    trial : callable
        Takes a Generator. Returns a bool, or a dict of bools and numbers.
    reps : int
        The number of repetitions.
    rng : int or Generator, optional
        The seed; by default a fresh one.
    n_jobs : int
        joblib workers. Each repetition has its own stream, so the results do not depend on it.

    Returns
    -------
    DataFrame
        One row an outcome (`coverage` for a bool), with its `mean` and its Monte Carlo
        `mc_error`, the standard deviation over √reps. A NaN outcome gives a NaN mean.

    Examples
    --------
    >>> import confsets as cs
    >>> study = cs.coverage_study(lambda rng: abs(rng.normal()) < 1.645, reps=2000, rng=0)
    >>> study.round(2).loc["coverage"].to_dict()
    {'mean': 0.9, 'mc_error': 0.01}
    """
    reps = int(number("reps", reps, whole=True))
    work = partial(_run, trial, seeds.as_seed(rng))
    parts = blocks(reps, 1, max(1, reps // TASKS))
    outcomes = [row for rows in parallel.run(work, parts, n_jobs, "trials") for row in rows]
    table = pd.DataFrame(outcomes).astype(float)
    return pd.DataFrame({"mean": table.mean(skipna=False), "mc_error": table.sem(skipna=False)})


def _run(trial: Trial, seed: int, part: slice) -> list[Mapping[str, Any]]:
    outcomes = (trial(seeds.stream(seed, "trial", rep)) for rep in range(part.start, part.stop))
    return [found if isinstance(found, Mapping) else {"coverage": found} for found in outcomes]
