"""The default exact interval: a penalised likelihood-ratio test, inverted.

In the order of the formulas in docs/methods/exact.md:

1. `penalised`, `penalties`, `conditional`: the penalised log-likelihood.
2. `null`, `likelihood_ratio`: the null hypothesis, and the statistic.
3. `enumeration`, `importance_sampling`: its tail probability at one value of the nuisance.
4. `nuisance`, `berger_boos`: the supremum over the nuisance, and the p-value.
5. `inversion`, `refits`: the confidence limits.
"""
