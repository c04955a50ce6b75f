"""A scenario's [value] as a function of the count of samples."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mcfl_abm.assembly.custom import custom_curve
from mcfl_abm.errors import InputError
from mcfl_abm.plugins import Plugins
from mcfl_abm.scenario.schema import Custom, Measured, Scenario
from mcfl_abm.types import Floats
from mcfl_abm.value.counts import CountValue, sample_counts, tabulate
from mcfl_abm.value.curves import Curve, Saturating

if TYPE_CHECKING:
    from mcfl_abm.learning.learning_curve import LearningCurve


def priced(scenario: Scenario, gain: Saturating) -> Saturating:
    assert isinstance(scenario.value, Measured)
    return replace(gain, scale=gain.scale * scenario.value.price)


def count_value(
    scenario: Scenario, plugins: Plugins, measured: "LearningCurve | None", total: int
) -> CountValue:
    if isinstance(scenario.value, Custom):
        return CountValue(custom_curve(plugins, scenario.value)(sample_counts(total)).copy())
    return tabulate(_closed_form(scenario, measured), total)


def accuracy_curve(
    scenario: Scenario, plugins: Plugins, measured: "LearningCurve | None"
) -> Callable[[Floats], Floats]:
    """The value at any real amount, for the sharing game."""
    if not isinstance(scenario.value, Custom):
        return _closed_form(scenario, measured).at
    curve = custom_curve(plugins, scenario.value)
    if (start := curve(sample_counts(0))[0]) != 0:
        raise InputError(f"v(0) is {start:g}, but no data must be worth 0. Subtract v(0) from it.")
    return curve


def _closed_form(scenario: Scenario, measured: "LearningCurve | None") -> Curve:
    kind = priced(scenario, measured.fit) if measured else scenario.value
    assert isinstance(kind, Curve)
    return kind
