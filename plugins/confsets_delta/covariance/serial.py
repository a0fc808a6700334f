"""The estimator for noise that is correlated in time."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.freedom import Satterthwaite
from confsets_delta.noise.serial import Serial
from confsets_delta.terms.rows import TermRows

# A time that nearly sets its own fit is taken to keep this share of its noise.
LEAST_FREE = 0.1


class Prewhitened(CovarianceEstimator):
    """HC2 on the innovations of serial noise, so that their variance may change.

    At time t, let cₜ = Σ L″ᵢ, the noise eₜ = Σ L′ᵢ / √cₜ and the features Sₜ = Σ L″ᵢφᵢ / √cₜ:

    Σ uₜuₜᵀ,   uₜ = (ψₜ (eₜ - ρₜeₜ₋₁) + Σ L′ᵢφᵢ - Sₜeₜ) / √(1 - hₜ),   ψₜ = Sₜ + ρₜ₊₁ψₜ₊₁

    That is for AR(1) noise; `Serial` has the rest. `curvature` stands for L″; for a loss that is
    no likelihood it is the mean.
    """

    def __init__(self, serial: Serial, curvature: Array) -> None:
        self.serial, self.curvature = serial, curvature

    def meat(self, optimum: Optimum) -> Meat:
        function, solution, rows = optimum.function, optimum.solution, optimum.rows
        assert isinstance(rows, TermRows)
        serial, timeline = self.serial, self.serial.timeline
        scores, roots = function.weights * solution.first, np.sqrt(timeline.sums(self.curvature))
        features = rows.products.group_sums(timeline.place, self.curvature) / roots[:, None]
        noise = (timeline.sums(scores) / roots)[:, None]
        units = serial.felt(features) * serial.innovations(noise)
        if len(roots) < len(scores):
            units += rows.products.group_sums(timeline.place, scores) - features * noise
        frequencies = function.sample.frequencies
        leverages = timeline.sums(frequencies * optimum.leverages) / timeline.sums(frequencies)
        units /= np.sqrt(np.maximum(1 - leverages, LEAST_FREE))[:, None]
        matrix = units.T @ units
        unrest = timeline.sums(frequencies)[timeline.place]  # the rows of a time are one draw
        dof = replace(Satterthwaite.of(function, solution, unrest), common=serial.doubt / 2)
        return Meat(matrix, matrix.diagonal(), dof=dof)
