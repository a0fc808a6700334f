"""Arrays, frames and formulas in; one validated `Sample` out."""
