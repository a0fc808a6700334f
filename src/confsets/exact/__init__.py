"""Finite-sample regions for binary responses, by label resampling."""
