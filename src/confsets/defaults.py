"""The only place where the core names a plugin."""

PARAMETRIC_FAMILY = "logit"
RANKER = "score"
LACK_OF_FIT_RANKER = "lack-of-fit"
CALIBRATION_RANKER = "calibration"

BINARY_KERNEL_FAMILY = "logistic"
KERNEL_FAMILY = "squared"
KERNEL = "gaussian"

TABLE_FUNCTIONAL = "average-slopes"
VALUES_FUNCTIONAL = "values"
GRADIENT_FUNCTIONAL = "gradient"
PARTIAL_DEPENDENCE_FUNCTIONAL = "partial-dependence"

# What other packages call them, for suggestions only.
KNOWN_AS = {"binomial": ("logit", "logistic"), "gaussian": ("squared",), "rbf": ("gaussian",)}

BUILT_IN_PLUGINS = ("confsets_delta", "confsets_kernels", "confsets_resampling")
