import importlib.resources
import inspect
import os
import pkgutil
import subprocess
import sys

import pytest

import confsets as cs


def run(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_heavy_libraries_load_only_when_used():
    heavy = "numba", "matplotlib", "statsmodels", "formulaic", "scipy.stats"
    code = f"""
import sys, confsets as cs
print("pandas" in sys.modules)
cs.KernelModel([1, 3, 2, 5, 4], [1, 2, 3, 4, 5]).fit().summary()
print([name for name in {heavy} if name in sys.modules])"""
    assert run(code).split() == ["False", "[]"]


def test_a_second_run_compiles_nothing():
    code = "import confsets as cs; cs.ExactModel([0, 1, 0, 1], [1, 2, 3, 4]).fit(m=20).summary()"
    run(code)
    log = run(code, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log and "data saved" not in log


def test_no_submodule_hides_a_public_name():
    submodules = {module.name for module in pkgutil.iter_modules(cs.__path__)}
    assert submodules & set(cs.__all__) == {"testing", "toolkit"}


def test_types_ship():
    assert importlib.resources.files("confsets").joinpath("py.typed").is_file()


LOOP = """
from confsets.toolkit import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_passed_over_and_mended(files, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    code, place = "import loop; print(loop.double(21))", {"PYTHONPATH": str(tmp_path)}
    run(code, **place)
    [cached] = tmp_path.rglob(files)
    cached.write_bytes(b"")
    assert run(code, **place).split() == ["42"]
    run(code, **place)
    assert cached.stat().st_size


def test_a_loop_runs_on_a_full_disk(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    code = f"import loop, numba; {no_room}; print(loop.double(21))"
    assert run(code, PYTHONPATH=str(tmp_path)).split() == ["42"]


def test_limits_that_overlap_on_threads_leave_blas_as_it_was():
    code = """
import threading, scipy.linalg
from threadpoolctl import threadpool_info
from confsets.toolkit import one_thread

def show():
    print(min(pool["num_threads"] for pool in threadpool_info()))

def overlap():
    with one_thread():
        inside.set()
        first_left.wait()

inside, first_left, second = threading.Event(), threading.Event(), threading.Thread(target=overlap)
show()
with one_thread():
    second.start()
    inside.wait()
    show()
first_left.set()
second.join()
show()"""
    before, during, after = run(code, OPENBLAS_NUM_THREADS="2").split()
    assert during == "1" and after == before


def test_help_can_show_every_public_signature():
    public = [getattr(cs, name) for name in cs.__all__]
    members = [m for c in public if inspect.isclass(c) for _, m in inspect.getmembers(c)]
    shown = [str(inspect.signature(f)) for f in public + members if inspect.isfunction(f)]
    assert any("Axes" in text for text in shown)


def test_a_formula_may_use_the_callers_lazy_imports():
    code = """
lazy from scipy import special
lazy from scipy.special import erf
import pickle, confsets as cs
data = {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}
res = cs.KernelModel.from_formula("y ~ special.erfinv(erf(x / 5))", data, kernel="linear").fit()
print(pickle.loads(pickle.dumps(res)).predict({"x": [2.5]}).item())"""
    assert float(run(code)) == pytest.approx(5)
