"""The covariance of a functional: the paper's sandwich, and our corrections to it.

With H the Hessian of the summed objective and D the functional's derivative, row i moves the
estimate by -L'ᵢ · D H⁻¹ φᵢ. The rows of D H⁻¹ are called the sources here.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array, progress
from confsets_delta import solver
from confsets_delta.freedom import Satterthwaite
from confsets_delta.function import Expansion
from confsets_delta.residuals import corrected
from confsets_delta.rows import Rows
from confsets_delta.shrinkage import retention

# The prior is too smooth to be believed about a curve's faintest wiggles.
PRIOR_RESOLUTION = 1e-3


@dataclass(frozen=True, eq=False)
class Sandwich:
    """What all functionals share.

    Attributes
    ----------
    curvature : float
        The sum of L'' over the rows.
    hessian, filling : (r, r) arrays
        Roots of H, and of the covariance of the summed scores plus that of the penalty's pull.
    scores : (n,) array or None
        L' for each row, corrected for leverage, if the covariance was estimated from it.
    clusters : (G, r) array or None
        Each cluster's summed scores.
    prior : float
        The prior's variance; 0 if the target is the regularized function.
    freedom : Satterthwaite or None
        None if the covariance is taken as known.
    """

    function: Expansion
    ridge: float
    curvature: float
    hessian: Array
    filling: Array
    scores: Array | None
    clusters: Array | None
    prior: float
    freedom: Satterthwaite | None

    @classmethod
    def of(
        cls,
        function: Expansion,
        rows: Rows,
        found: solver.Solution,
        ridge: float,
        prior: float,
        leverages: Array,
    ) -> Self:
        sample, weights, loss = function.sample, function.weights, function.loss
        first, second = found.first, found.second
        scores: Array | None = first
        clusters = own = None
        if sample.groups is not None:
            clusters = _cluster_scores(function, found.root, first, second)
            meat = whole = clusters.T @ clusters
        elif loss.exact_variance and not function.plain:
            # Residuals would show no variance where every label is the same.
            meat = whole = rows.gram(weights * second)
            scores = None
        else:
            squares = None
            if not function.plain:
                first, squares, own = corrected(function, found, ridge, leverages)
                scores = first
            whole = rows.gram(weights * (first**2 if squares is None else squares))
            total = rows.project(weights * first)
            meat = whole - np.outer(total, total) / weights.sum()
        # The estimate's bias is -H⁻¹ · ridge · coef, and the prior says how large coef is.
        diagonal = prior * ridge**2 * rows.features.penalised
        filling = _root(meat + np.diag(diagonal), whole.diagonal() + diagonal)
        freedom = None
        if scores is not None and not function.plain:
            freedom = Satterthwaite.of(function, found, own, np.sqrt(prior) * ridge)
        return cls(
            function,
            ridge,
            float(weights @ second),
            found.root,
            filling,
            scores,
            clusters,
            prior,
            freedom,
        )

    def infer(self, linear: cs.Linearisation) -> cs.Inference:
        sources = solver.solve_with(self.hessian, linear.derivative.T).T
        root = sources @ self.filling
        if linear.row_terms is not None:
            root = _root_of_small(root @ root.T + self._averaging(sources, linear))
        if self.prior and linear.trends is not None:
            # Count the bias that the fitted function itself would suffer, and unshrink the errors.
            function = self.function
            bias = self.ridge * sources @ (function.coef * function.rows.features.penalised)
            kept = retention(function, self.hessian, self.curvature, linear.trends)
            root = np.column_stack([root, bias]) / kept[:, None]
        unseen: Array = np.zeros(len(root))
        independent: Array | float = 0.0
        if self.prior and linear.unseen is not None:
            whole = self.prior * linear.unseen
            independent = unseen = np.maximum(whole.diagonal() if whole.ndim == 2 else whole, 0)
            if whole.ndim == 2 and (unseen > 1e-3 * (root**2).sum(axis=1)).any():
                root, independent = np.hstack([root, _root_of_small(whole)]), 0.0
        df = cs.DegreesOfFreedom()
        if self.freedom is not None:
            df = replace(self.freedom, sources=sources, unseen=unseen)
        names = linear.names or [f"value {j + 1}" for j in range(len(root))]
        resolution = PRIOR_RESOLUTION if self.prior else 1e-10
        return cs.Inference(linear.value, root, names, df, independent, linear.scale, resolution)

    def _averaging(self, sources: Array, linear: cs.Linearisation) -> Array:
        """What the sampling of the inputs adds to the covariance of a population average."""
        function, terms = self.function, linear.row_terms
        assert terms is not None
        rows = slice(None) if linear.rows is None else linear.rows
        weights, groups = function.weights[rows], function.sample.groups
        shares = weights / weights.sum()
        cross = np.zeros((len(sources),) * 2)
        if self.clusters is not None and groups is not None:
            sums = np.array(
                [np.bincount(groups[rows], shares * t, len(self.clusters)) for t in terms.T]
            )
            own, cross = sums @ sums.T, sources @ self.clusters.T @ sums.T
        else:
            own = (terms.T * shares) @ terms / weights.sum()
            if self.scores is not None:
                used = (
                    function.rows
                    if linear.rows is None
                    else Rows(function.rows.features, function.sample.X[rows])
                )
                cross = sources @ used.project(terms.T * (shares * self.scores[rows])).T
        return np.asarray(own - cross - cross.T)


def _cluster_scores(function: Expansion, root: Array, first: Array, second: Array) -> Array:
    """Each cluster's summed score; unless plain, as the fit without that cluster would see it."""
    from scipy.linalg.blas import dtrsm

    sample, weights, groups = function.sample, function.weights, function.sample.groups
    assert groups is not None
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    scores = np.empty((len(members), len(root)))
    for cluster, rows in enumerate(progress(members, "clusters")):
        whitened = dtrsm(1.0, root, function.rows.features(sample.X[rows]).T, lower=True)
        score = whitened @ (weights[rows] * first[rows])
        if not function.plain:
            bent = whitened * np.sqrt(weights[rows] * second[rows])
            if len(rows) < len(root):
                score += bent @ np.linalg.solve(
                    (1 + 1e-9) * np.eye(len(rows)) - bent.T @ bent, score @ bent
                )
            else:
                score = np.linalg.solve((1 + 1e-9) * np.eye(len(root)) - bent @ bent.T, score)
        scores[cluster] = score
    scores = scores @ root.T
    return np.asarray(
        scores - np.outer(np.bincount(groups, weights) / weights.sum(), scores.sum(axis=0))
    )


def _root(matrix: Array, sizes: Array) -> Array:
    """A root of a covariance that rounding may have left slightly indefinite."""
    scale = np.sqrt(np.maximum(sizes, 0))
    divisor = np.where(scale > 0, scale, 1)
    scaled = matrix / np.outer(divisor, divisor)
    root = solver.cholesky(scaled + 1e-14 * np.eye(len(scale)))
    if root is None:
        spread, turn = np.linalg.eigh(scaled)
        root = turn * np.sqrt(spread.clip(0))
    return np.asarray(scale[:, None] * root)


def _root_of_small(matrix: Array) -> Array:
    return _root(matrix, matrix.diagonal())
