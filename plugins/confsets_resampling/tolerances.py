"""Numerical tolerances that several modules share. None of them is a statistical choice."""

# Added to a denominator that can be 0, or taken as a floor before a logarithm. It is near the
# smallest normal float, so it changes no other result.
TINY = 1e-300
# Singular values of columns of unit length are rounding error below this size.
SINGULAR_VALUE_FLOOR = 1e-11
# A value that is accepted this many standard errors from the estimate is taken to show that the
# confidence set is unbounded in that direction.
UNBOUNDED_ERRORS = 1e5
