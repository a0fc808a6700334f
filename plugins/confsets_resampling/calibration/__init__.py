"""The exact test of predicted probabilities."""
