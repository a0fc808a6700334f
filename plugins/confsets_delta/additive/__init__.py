"""The fit of a sum of terms: its tuning, its covariance under clusters, and tests of its terms."""
