"""What every result shares: its contract, its tables and its pictures."""
