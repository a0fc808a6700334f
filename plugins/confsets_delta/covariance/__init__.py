"""The covariance of a functional: an estimator of the scores' variance, and corrections."""
