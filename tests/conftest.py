import os

# The tests run in two processes, whose pools of threads would wait on each other.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def one_kernel(monkeypatch):
    """Makes the automatic model one kernel over all its inputs, as it is with too few rows."""
    monkeypatch.setattr("confsets_delta.specification.SPARE_SHARE", 1.0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
