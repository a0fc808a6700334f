"""A model as a sum of terms: its formula, its inputs, and a block of features for each term."""
