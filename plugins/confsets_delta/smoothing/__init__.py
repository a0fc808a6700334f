"""The choice of bandwidth and penalty."""
