"""One seed a fit, and an independent stream for each use of it."""

import secrets
import zlib

import numpy as np

from confsets.errors import OptionError

Seed = int | np.integer | np.random.Generator | None


def as_seed(rng: Seed) -> int:
    """Reduce `rng` to an integer that reproduces the fit."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**63))
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    raise OptionError(f"rng must be a whole number from 0 up, or a numpy Generator; got {rng!r}.")


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose.

    Users seed their data and their fit alike. Without a key of our own, the fit would reuse the
    uniforms that made the data.
    """
    key = zlib.crc32(f"confsets {purpose}".encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(key, index)))
