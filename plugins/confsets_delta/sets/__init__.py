"""Ellipsoids, intervals and bands from an estimate and its covariance."""
