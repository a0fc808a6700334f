import importlib.resources
import os
import pkgutil
import subprocess
import sys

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
