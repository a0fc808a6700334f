import os
import subprocess
import sys
import textwrap

import pytest

import confsets as cs

RANKER = """
import confsets as cs
class Mine(cs.Ranker):
    def scores(self, labels, candidate):
        return (labels - candidate.prob).sum(axis=1) ** 2
@cs.hookimpl
def {hook}():
    return {{{name!r}: Mine}}
"""
PLUGINS = {
    "a_broken": "raise ImportError('no module named spam')",
    "b_good": RANKER.format(hook="confsets_rankers", name="mine"),
    "c_thief": RANKER.format(hook="confsets_rankers", name="score"),
    "d_misspelled": RANKER.format(hook="confsets_ranker", name="lost"),
    "e_twin": RANKER.format(hook="confsets_rankers", name="mine"),
}


def load(folder, **environment):
    """The warnings, and the rankers' sources, in a process that has the plugins installed."""
    for module, code in PLUGINS.items():
        (folder / f"{module}.py").write_text(code)
        info = folder / f"{module}-1.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[confsets]\n{module} = {module}\n")
    script = """
        import confsets as cs
        cs.ranker("knn")
        print(cs.plugins().set_index("name")["source"].to_dict())
    """
    environment = os.environ | environment | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return [line for line in done.stderr.splitlines() if "PluginWarning" in line], done.stdout


def test_each_faulty_plugin_gives_one_warning_and_the_rest_load(tmp_path):
    (broken, thief, misspelled, twin), sources = load(tmp_path)
    assert "a_broken" in broken and "no module named spam" in broken
    assert "c_thief" in thief and "'score' belongs to confsets_resampling" in thief
    assert "d_misspelled" in misspelled and "Did you mean 'confsets_rankers'" in misspelled
    assert "e_twin" in twin and "belongs to b_good" in twin
    assert "'mine': 'b_good'" in sources and "'score': 'confsets_resampling'" in sources


def test_external_plugins_can_be_switched_off(tmp_path):
    warnings, sources = load(tmp_path, CONFSETS_DISABLE="all")
    assert not warnings and "'mine'" not in sources and "'score'" in sources
    warnings, sources = load(tmp_path, CONFSETS_DISABLE="a_broken, b_good")
    assert len(warnings) == 2 and "'mine': 'e_twin'" in sources


def test_a_script_can_register_and_redefine_but_not_steal():
    for power in (1, 2):

        class Power(cs.Ranker):
            exponent = power

            def scores(self, labels, candidate):
                return abs((labels - candidate.prob).sum(axis=1)) ** self.exponent

        cs.register("power", Power)
    assert cs.ExactModel([0, 1, 1], [1, 3, 2], ranker="power").ranker.exponent == 2
    with pytest.raises(cs.PluginError, match="belongs to"):
        cs.register("score", Power)
    with pytest.raises(cs.PluginError, match="class"):
        cs.register("other", Power())
