"""Both kinds of confidence set on real data. Saves quickstart.png in the current folder."""

import matplotlib.pyplot as plt
from statsmodels import datasets

import confsets as cs

# Did a new way of teaching raise grades? 32 students are too few for large-sample theory.
students = datasets.spector.load_pandas().data
exact = cs.ExactModel.from_formula("GRADE ~ GPA + TUCE + PSI", students).fit(rng=0)
print(exact.summary(), end="\n\n")

# How does spending on food grow with income? The curve bends, and the noise grows along it.
households = datasets.engel.load_pandas().data
curve = cs.KernelModel.from_formula("foodexp ~ income", households).fit(rng=0)
print(curve.summary())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
exact.plot(left).set_title("Exact logistic regression, 32 students")
curve.plot(right).set_title("Kernel regression, 235 households")
figure.savefig("quickstart.png", dpi=90)
print("\nSaved quickstart.png")
