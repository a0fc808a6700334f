"""Low-rank features of the rows, and the bins and grids that stand in for them."""
