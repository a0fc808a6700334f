"""Algorithms I to IV of Tamás (2020), the score statistic, and a ranker for calibration."""
