"""Smooth functions of the parameters: average effects, and the user's own."""
