"""The figures that both models draw: curves with their bands and data, and surfaces."""
