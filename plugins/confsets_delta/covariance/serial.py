"""The estimator for noise that is correlated in time."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.satterthwaite import Satterthwaite
from confsets_delta.noise.serial import SerialNoise
from confsets_delta.terms.rows import TermRows

# One minus a time's leverage is taken to be at least this, as in `residuals.hc2_scores`. A
# judgement, checked by kernel_problems.py.
MIN_RESIDUAL_SHARE = 0.1


class Prewhitened(CovarianceEstimator):
    r"""HC2 on the innovations of serial noise, so that their variance may change.

    With sums over the rows at time t, and for AR(1) noise with the correlations ρₜ,

    .. math::

        c_t = \sum L''_i, \qquad e_t = \sum L'_i / \sqrt{c_t}, \qquad
        S_t = \sum L''_i \varphi_i / \sqrt{c_t}, \qquad \tilde S_t = S_t + \rho_{t+1} \tilde S_{t+1}

        M = \sum_t u_t u_t^\top, \qquad
        u_t = \frac{\tilde S_t (e_t - \rho_t e_{t-1}) + \sum L'_i \varphi_i - S_t e_t}{\sqrt{\max(1
        - h_t, 0.1)}}

    e is `noise`, S is `features`, and hₜ is the mean leverage at t. `SerialNoise` has the case with
    a nugget. `curvature` stands for L″; for a loss that is no likelihood it is the mean.
    """

    def __init__(self, serial: SerialNoise, curvature: Array) -> None:
        self.serial, self.curvature = serial, curvature

    def meat(self, optimum: Optimum) -> Meat:
        function, solution, rows = optimum.function, optimum.solution, optimum.rows
        assert isinstance(rows, TermRows)
        serial, timeline = self.serial, self.serial.timeline
        scores = function.weights * solution.score
        roots = np.sqrt(timeline.sums(self.curvature))
        features = rows.products.group_sums(timeline.place, self.curvature) / roots[:, None]
        noise = (timeline.sums(scores) / roots)[:, None]
        units = serial.innovation_weights(features) * serial.innovations(noise)
        if len(roots) < len(scores):  # what varies among the rows of one time
            units += rows.products.group_sums(timeline.place, scores) - features * noise
        frequencies = function.sample.frequencies
        leverages = timeline.sums(frequencies * optimum.leverages) / timeline.sums(frequencies)
        units /= np.sqrt(np.maximum(1 - leverages, MIN_RESIDUAL_SHARE))[:, None]
        matrix = units.T @ units
        kappa = timeline.sums(frequencies)[timeline.place]  # the rows of a time are one draw
        dof = Satterthwaite.of(function, solution, kappa)
        # The logarithm of a χ² on ν degrees of freedom has a variance of about 2/ν.
        dof = replace(dof, scale_inverse_dof=serial.log_inflation_variance / 2)
        return Meat(matrix, matrix.diagonal(), dof=dof)
