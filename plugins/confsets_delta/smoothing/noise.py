"""How the noise changes along the inputs, for the tuning alone.

A likelihood that assumes even noise reads a noisy stretch as detail, and picks a narrow kernel.
"""

import numpy as np

from confsets.toolkit import Array

SIGNIFICANCE = 1e-3
WIDEST_RATIO = 30.0


def uneven_variances(points: Array, squares: Array) -> Array | None:
    """A smooth model of the squared residuals, up to a factor; None if they look even."""
    from scipy.special import chdtri

    columns = [np.ones(len(points))]
    for x in points.T[np.ptp(points, axis=0) > 0]:
        ordered = np.sort(x)
        ranks = (ordered.searchsorted(x) + ordered.searchsorted(x, "right")) / len(x) - 1
        columns += [ranks, ranks**2, ranks**3, np.arcsinh((x - x.mean()) / x.std())]
    basis, lengths, _ = np.linalg.svd(np.array(columns).T, full_matrices=False)
    basis = basis[:, lengths > 1e-6 * lengths[0]]
    if not 1 < basis.shape[1] < len(points) / 5 or not squares.any():
        return None
    # Glejser's test: do the inputs explain the residuals' sizes?
    sizes = np.sqrt(squares) - np.sqrt(squares).mean()
    if ((sizes @ basis) ** 2).sum() <= chdtri(basis.shape[1] - 1, SIGNIFICANCE) * sizes.var():
        return None
    squares = squares / squares.mean()
    logs = np.zeros(len(points))
    for _ in range(12):  # Fisher scoring for a gamma regression with a log link
        logs += basis @ (np.minimum(squares * np.exp(-logs) - 1, 10) @ basis)
    return np.asarray(np.exp(logs).clip(1 / WIDEST_RATIO, WIDEST_RATIO))
