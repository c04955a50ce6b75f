"""The worth of rows as a scikit-learn user would compute it. Peers' environments import it too.

The rows come with their constant 1. Validation rows have equally many of both classes, or a mean
of 0 and a deviation of 1, so that scikit-learn's penalty towards 0 is the same as ours.
"""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge


class Refit(BaseEstimator):
    def __init__(self, prior=1.0, is_quantity=False):
        self.prior, self.is_quantity = prior, is_quantity

    def fit(self, x, y):
        weights = None
        if self.is_quantity:
            model = Ridge(self.prior, fit_intercept=False)
        else:
            model = LogisticRegression(C=1 / self.prior, fit_intercept=False)
            if y.min() == y.max():  # It insists on both classes, so give it one of no weight.
                x, y, weights = np.vstack([x, x[0]]), np.append(y, 1 - y[0]), [1] * len(y) + [0]
        self.coef_ = model.fit(x, y, weights).coef_.ravel()
        return self

    def score(self, x, y):
        outputs = x @ self.coef_
        if self.is_quantity:
            return max(0.0, 1 - np.mean((outputs - y) ** 2))
        return max(0.0, 1 - np.mean(np.logaddexp(0, outputs) - y * outputs) / np.log(2))


def refit_game(case):
    """From members[coalition, identity] to worths, one fit after another."""

    def worth(members):
        rows = members[case["identity"]]
        if not rows.any():
            return 0.0
        model = Refit(float(case["prior"]), bool(case["is_quantity"]))
        return model.fit(case["x"][rows], case["y"][rows]).score(case["x_val"], case["y_val"])

    return lambda coalitions: np.array([worth(members) for members in coalitions])
