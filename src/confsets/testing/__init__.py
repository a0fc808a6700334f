"""Conformance checks for plugin authors. Each raises AssertionError naming what is wrong."""

from confsets.testing.families import check_family
from confsets.testing.kernels import check_functional, check_kernel
from confsets.testing.rankers import check_ranker

__all__ = ["check_family", "check_functional", "check_kernel", "check_ranker"]
