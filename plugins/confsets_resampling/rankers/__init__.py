"""The thesis's Algorithms I to IV, the score, and a ranker for calibration."""
