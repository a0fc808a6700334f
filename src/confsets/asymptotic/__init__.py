"""Ellipsoids for functionals of regularized kernel fits."""
