"""What the noise is like, beyond its size: its order in time, its dispersion and its skew."""
