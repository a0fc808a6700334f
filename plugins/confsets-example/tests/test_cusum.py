import numpy as np

import confsets as cs


def test_it_conforms():
    cs.testing.check_ranker(cs.ranker("cusum"))


def test_it_is_found_through_its_entry_point():
    assert cs.plugins().set_index("name").loc["cusum", "source"] == "confsets_example"


def test_it_locates_a_step():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 200)
    y = rng.random(200) < np.where(x > 4, 0.8, 0.2)
    step = cs.family(
        "custom", prob=lambda t, X: np.where(X[:, 0] > t[0], 0.8, 0.2), start={"at": 5}
    )
    res = cs.ExactModel(y, x, step, "cusum").fit(m=200, rng=0)
    lower, upper = res.conf_int().loc["at"]
    assert 1.5 < lower < 4 < upper < 6.5
