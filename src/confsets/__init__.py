"""Confidence sets for regression functions.

`ExactModel` gives finite-sample regions for a binary response, `KernelModel` gives ellipsoids for
functionals of a kernel fit, and `calibration_test` tests predicted probabilities.
"""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads at first use, since pandas alone takes
# a third of a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
