from . import testing, toolkit
from .asymptotic.curves import Curve, KernelPrediction
from .asymptotic.ellipsoid import Ellipsoid
from .asymptotic.model import KernelModel
from .asymptotic.results import KernelResults
from .data.effects import Effect
from .data.sample import Sample
from .errors import (
    ConfsetsError,
    ConvergenceError,
    DataError,
    LimitError,
    OptionError,
    PluginError,
    PluginWarning,
)
from .exact.calibration import CalibrationResults, calibration_test
from .exact.model import ExactModel
from .exact.prediction import ExactPrediction
from .exact.results import ExactResults
from .exact.scan import Scan
from .hookspecs import hookimpl
from .interfaces.candidate import Candidate
from .interfaces.check import Check
from .interfaces.factor import Factor
from .interfaces.family import IndexFamily, ParametricFamily
from .interfaces.functional import FittedFunction, Functional, Linearisation, Scale
from .interfaces.kernel import Kernel
from .interfaces.kernel_family import (
    DegreesOfFreedom,
    FitOptions,
    Inference,
    KernelFamily,
    KernelFit,
)
from .interfaces.ranker import (
    LinearRanker,
    QuadraticRanker,
    Ranker,
    ResidualRanker,
    StreamingRanker,
)
from .registry import family, functional, kernel, plugins, ranker, register
from .report.inverse import InverseSet
from .report.prediction import Prediction
from .report.results import Results
from .report.summary import Summary
from .report.tests import Tests
from .testing.coverage import coverage_study

__all__ = [
    "CalibrationResults",
    "Candidate",
    "Check",
    "ConfsetsError",
    "ConvergenceError",
    "Curve",
    "DataError",
    "DegreesOfFreedom",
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
    "Kernel",
    "KernelFamily",
    "KernelFit",
    "KernelModel",
    "KernelPrediction",
    "KernelResults",
    "LimitError",
    "LinearRanker",
    "Linearisation",
    "OptionError",
    "ParametricFamily",
    "PluginError",
    "PluginWarning",
    "Prediction",
    "QuadraticRanker",
    "Ranker",
    "ResidualRanker",
    "Results",
    "Sample",
    "Scale",
    "Scan",
    "StreamingRanker",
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
