"""The worth of rows to a user's scikit-learn estimator, which is fitted anew for each coalition."""

import logging
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from mcfl_abm.errors import InputError
from mcfl_abm.learning.convex.families import Squared
from mcfl_abm.learning.convex.yardstick import Yardstick
from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.scores import Score

_LEAST_CHANCE = 1e-15  # A class that is ruled out, and then occurs, costs much but not infinitely.


class EstimatorScore(Score):
    """x is whatever the estimator reads. Targets are class numbers from 0, or quantities."""

    rounding = 1e-12

    def __init__(
        self, estimator: Any, x: Any, y: Numbers, x_validation: Any, yardstick: Yardstick
    ) -> None:
        self.rows, self._name, self._yardstick = len(y), type(estimator).__name__, yardstick
        self._x, self._y, self._x_validation = x, y, x_validation
        self._has_classes, self._has_warned = not isinstance(yardstick.family, Squared), False
        if is_classifier(estimator) != self._has_classes:
            raise InputError(
                f"The task is {'classification' if self._has_classes else 'regression'}, and "
                f"{self._name} is not made for it. Set task, or give another model."
            )
        needs_chances = self._has_classes and yardstick.score != "accuracy"
        if needs_chances and not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"The score {yardstick.score!r} needs chances, and {self._name} has no "
                'predict_proba. Use score="accuracy", or another model.'
            )
        # Without a seed, the same coalition would be worth something else each time.
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        self._estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, 0))
        try:
            self._removed(np.arange(len(y)), np.ones(len(y)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self._name} cannot be fitted to all the rows: {error} "
                "Mend the rows, or give another model."
            ) from error

    def at_once(self, rows: int) -> int:
        return 8

    def weighted(self, rows: Ints, weights: Numbers) -> Floats:
        order = np.argsort(rows)  # Some estimators depend on the order of their rows.
        return np.array([self._worth(rows[order], own[order]) for own in weights])

    def _worth(self, rows: Ints, weights: Floats) -> float:
        try:
            return max(0.0, self._removed(rows[weights > 0], weights[weights > 0]))
        except InputError:
            raise
        except ValueError as error:
            if not self._has_warned:
                logging.getLogger("mcfl_abm").warning(
                    f"{self._name} cannot be fitted to some coalitions, which count as worth 0. "
                    f"One had {int((weights > 0).sum()):,} rows: {error}"
                )
            self._has_warned = True
            return 0.0

    def _removed(self, rows: Ints, weights: Floats) -> float:
        if self._has_classes and len(np.unique(self._y[rows])) == 1:
            return 0.0  # Always naming one class never beats the base rate.
        keywords = {}
        if np.allclose(weights, weights.round(), rtol=1e-9, atol=0):
            rows = rows.repeat(weights.round().astype(np.int64))
        elif has_fit_parameter(self._estimator, "sample_weight"):
            keywords["sample_weight"] = weights
        else:
            raise InputError(f"{self._name} takes no sample_weight, so give it whole weights only.")
        fitted = clone(self._estimator).fit(
            _safe_indexing(self._x, rows), self._y[rows], **keywords
        )
        return float(self._yardstick.removed(self._outputs(fitted)[None])[0])

    def _outputs(self, fitted: Any) -> Floats:
        """(outputs, validation rows), as the linear model would give them."""
        family, x = self._yardstick.family, self._x_validation
        if not self._has_classes:
            return family.encode(np.ravel(fitted.predict(x)))
        chances = np.zeros((max(2, len(family.intercepts)), self._yardstick.targets.shape[1]))
        if self._yardstick.score == "accuracy":
            chances[fitted.predict(x), np.arange(chances.shape[1])] = 1
        else:
            chances[fitted.classes_] = fitted.predict_proba(x).T
        return self._yardstick.outputs_of(np.log(chances.clip(_LEAST_CHANCE)))
