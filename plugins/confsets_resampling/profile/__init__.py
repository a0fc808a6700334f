"""Tests that refit every label set, and the intervals that invert them."""
