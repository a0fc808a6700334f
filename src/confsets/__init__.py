"""Confidence sets for regression functions.

`ExactModel` gives finite-sample regions for a binary response, `KernelModel` gives ellipsoids for
functionals of a kernel fit, and `calibration_test` tests predicted probabilities.
"""

# Each name loads at first use, since pandas alone takes a third of a second to import.
lazy import confsets.testing as testing
lazy import confsets.toolkit as toolkit
lazy from confsets.core.check import Check
lazy from confsets.core.design import Effect
lazy from confsets.core.family import Distribution, Link
lazy from confsets.core.functional import Functional
lazy from confsets.core.hookspecs import hookimpl
lazy from confsets.core.kernel import Kernel
lazy from confsets.core.ranker import Ranker
lazy from confsets.core.registry import family, functional, kernel, plugins, ranker, register
lazy from confsets.core.sample import Sample
lazy from confsets.errors import (
    ConfsetsError,
    ConvergenceError,
    DataError,
    LimitError,
    OptionError,
    PluginError,
    PluginWarning,
)
lazy from confsets.report.inverse import InverseSet
lazy from confsets.report.prediction import Prediction
lazy from confsets.report.results import Results
lazy from confsets.report.summary import Summary
lazy from confsets.report.tests import Tests
lazy from confsets.testing.coverage import coverage_study
lazy from confsets_delta.family import KernelFamily, KernelFit
lazy from confsets_delta.fitted.averages import Reading
lazy from confsets_delta.fitted.function import FittedFunction
lazy from confsets_delta.inference import DegreesOfFreedom, Inference
lazy from confsets_delta.linearisation import Linearisation, Scale
lazy from confsets_delta.model import KernelModel
lazy from confsets_delta.options import FitOptions
lazy from confsets_delta.results import KernelResults
lazy from confsets_delta.sets.curves import Curve, Curves
lazy from confsets_delta.sets.ellipsoid import Ellipsoid
lazy from confsets_delta.sets.prediction import KernelPrediction
lazy from confsets_kernels.combined import Product, Sum
lazy from confsets_kernels.factor import Factor
lazy from confsets_resampling.calibration.exact_test import CalibrationResults, calibration_test
lazy from confsets_resampling.candidate import Candidate
lazy from confsets_resampling.families.base import IndexFamily, ParametricFamily
lazy from confsets_resampling.families.counts import CountFamily
lazy from confsets_resampling.inverse import InverseSets
lazy from confsets_resampling.model import ExactModel
lazy from confsets_resampling.prediction import ExactPrediction
lazy from confsets_resampling.rankers.base import (
    LinearRanker,
    QuadraticRanker,
    ResidualRanker,
    StreamingRanker,
)
lazy from confsets_resampling.results import ExactResults
lazy from confsets_resampling.scan import Scan

__all__ = [
    "CalibrationResults",
    "Candidate",
    "Check",
    "ConfsetsError",
    "ConvergenceError",
    "CountFamily",
    "Curve",
    "Curves",
    "DataError",
    "DegreesOfFreedom",
    "Distribution",
    "Effect",
    "Ellipsoid",
    "ExactModel",
    "ExactPrediction",
    "ExactResults",
    "Factor",
    "FitOptions",
    "FittedFunction",
    "Functional",
    "IndexFamily",
    "Inference",
    "InverseSet",
    "InverseSets",
    "Kernel",
    "KernelFamily",
    "KernelFit",
    "KernelModel",
    "KernelPrediction",
    "KernelResults",
    "LimitError",
    "LinearRanker",
    "Linearisation",
    "Link",
    "OptionError",
    "ParametricFamily",
    "PluginError",
    "PluginWarning",
    "Prediction",
    "Product",
    "QuadraticRanker",
    "Ranker",
    "Reading",
    "ResidualRanker",
    "Results",
    "Sample",
    "Scale",
    "Scan",
    "StreamingRanker",
    "Sum",
    "Summary",
    "Tests",
    "calibration_test",
    "coverage_study",
    "family",
    "functional",
    "hookimpl",
    "kernel",
    "plugins",
    "ranker",
    "register",
    "testing",
    "toolkit",
]
