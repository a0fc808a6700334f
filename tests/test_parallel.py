"""Workers give the serial result, progress shows only to people, and an interrupt harms nothing."""

import io
import multiprocessing
import os
import sys
import threading
from functools import cache

import joblib
import numpy as np
import pytest
from tqdm import tqdm

import confsets as cs
from confsets import parallel, toolkit
from samples import logit_data

GRID = {"Intercept": np.linspace(-1, 1, 12), "x1": np.linspace(0, 2, 12)}


def third_party(on_call=lambda: None):
    class Moments(cs.Ranker):
        def scores(self, labels, candidate):
            on_call()
            return (((labels - candidate.prob) @ candidate.X) ** 2).sum(axis=1)

    return Moments()


THIRD_PARTY = third_party()


def work(ranker, n_jobs):
    res = cs.ExactModel(*logit_data(30, [0, 1.0]), ranker=ranker).fit(m=40, rng=0, n_jobs=n_jobs)
    study = cs.coverage_study(lambda rng: {"x": rng.normal()}, 20, rng=0, n_jobs=n_jobs)
    found = res.scan(GRID).ranks, res.conf_int(), res.get_prediction([0.0, 1.0]).conf_int(), study
    return np.concatenate([np.ravel(part) for part in found])


@cache
def serial(ranker):
    return work(ranker, 1)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
@pytest.mark.parametrize("ranker", ["score", THIRD_PARTY], ids=["score", "third party"])
def test_local_workers(ranker, backend):
    # The multiprocessing backend starts new workers at every call, and each would import these.
    multiprocessing.set_forkserver_preload(["confsets_resampling.model", "numba", "scipy.stats"])
    with joblib.parallel_config(backend):
        found = work(ranker, 2)
    np.testing.assert_array_equal(found, serial(ranker))


def test_a_dask_cluster_that_loses_a_worker_midway(tmp_path):
    from distributed import Client, LocalCluster

    parent, marker, calls = os.getpid(), tmp_path / "killed", []

    def die_once():
        calls.append(None)
        if os.getpid() != parent and len(calls) == 3 and not marker.exists():
            marker.touch()
            os._exit(1)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        found = work(third_party(die_once), -1)
    assert marker.exists()
    np.testing.assert_array_equal(found, serial(THIRD_PARTY))


def test_an_interrupted_result_is_still_usable():
    calls = iter(range(10**9))

    def interrupt():
        if next(calls) in (50, 2000):
            raise KeyboardInterrupt

    data = logit_data(30, [0, 1.0])
    res, calm = (
        cs.ExactModel(*data, ranker=r).fit(m=40, rng=0)
        for r in (third_party(interrupt), third_party())
    )
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            res.summary()
    assert res.summary().as_text() == calm.summary().as_text()


@pytest.mark.parametrize(
    ("terminal", "pace", "shown"), [(True, 1.5, True), (False, 1.5, False), (True, 0, False)]
)
def test_a_bar_shows_after_two_seconds_on_a_terminal(terminal, pace, shown, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    clock = iter(np.arange(1000) * pace)
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    monkeypatch.setattr(toolkit, "monotonic", lambda: next(clock))
    assert list(toolkit.progress(range(5), "working")) == list(range(5))
    assert ("working" in stream.getvalue()) == shown


def test_a_bar_opens_in_the_middle_of_a_slow_task(monkeypatch):
    opened = threading.Event()

    def bar(*args, **options):
        opened.set()
        return tqdm(disable=True)

    monkeypatch.setattr(toolkit, "SECONDS_BEFORE_BAR", 0.01)
    monkeypatch.setattr(toolkit, "tqdm", bar)
    assert parallel.run(opened.wait, [20], 1, "waiting") == [True]


def test_coverage_study_reports_the_binomial_error():
    study = cs.coverage_study(lambda rng: rng.random() < 0.9, 2000, rng=0).loc["coverage"]
    assert study["mc_error"] == pytest.approx(np.sqrt(0.09 / 2000), rel=0.1)
    assert abs(study["mean"] - 0.9) < 3 * study["mc_error"]
