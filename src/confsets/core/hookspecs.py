"""The four hooks. Each only registers: it returns `{name: class}`."""

from collections.abc import Mapping

import pluggy

from confsets.core.family import Family
from confsets.core.functional import Functional
from confsets.core.kernel import Kernel
from confsets.core.ranker import Ranker

hookspec = pluggy.HookspecMarker("confsets")
hookimpl = pluggy.HookimplMarker("confsets")


@hookspec
def confsets_families() -> Mapping[str, type[Family]] | None:
    """Model families, for `ExactModel` or `KernelModel`."""


@hookspec
def confsets_rankers() -> Mapping[str, type[Ranker]] | None:
    """Rankers, which score label sets against a candidate."""


@hookspec
def confsets_kernels() -> Mapping[str, type[Kernel]] | None:
    """Kernels."""


@hookspec
def confsets_functionals() -> Mapping[str, type[Functional]] | None:
    """Functionals of a kernel fit."""
