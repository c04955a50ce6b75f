"""What runs can share: sources read once, and the datasets, trainers and curves made from them."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache
from msgspec.structs import replace

from mcfl_abm.data.dataset import Dataset, build_dataset
from mcfl_abm.data.records import Records
from mcfl_abm.data.sources import read_source
from mcfl_abm.plugins import Plugins, is_plugin
from mcfl_abm.scenario.schema import Data, Measured, Owners, Retrained, Scenario

if TYPE_CHECKING:
    from mcfl_abm.learning.learning_curve import LearningCurve
    from mcfl_abm.learning.trainer import Trainer

T = TypeVar("T")

_HOLDING_KEYS = ("count", "sizes", "label_noise", "feature_noise")
_DIVISION_KEYS = (
    *("test_fraction", "validation_fraction", "split_by"),
    *("partition", "concentration", "proportions"),
)


def reading(options: Data) -> Data:
    """The options that decide how a source is read, without those that divide it."""
    return replace(options, **{key: getattr(Data(), key) for key in _DIVISION_KEYS})


class Workshop:
    def __init__(self, sources: dict[Data, Records] | None = None) -> None:
        self.sources, self.plugins = sources or {}, Plugins()
        self._made: LRUCache[Hashable, Any] = LRUCache(6)

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets what was read, so it needs no files, and makes the rest itself."""
        return vars(self) | {"_made": LRUCache(self._made.maxsize)}

    def records(self, options: Data) -> Records:
        if (key := reading(options)) not in self.sources:
            self.sources[key] = read_source(key)
        return self.sources[key]

    def dataset(self, scenario: Scenario) -> Dataset:
        key = _dataset_key(scenario)
        return self._once(key, lambda: build_dataset(self.records(key[0]), *key))

    def trainer(self, scenario: Scenario) -> "Trainer":
        from mcfl_abm.learning.problem import Problem
        from mcfl_abm.learning.trainer import Trainer

        def make() -> Trainer:
            assert scenario.data is not None
            dataset, settings = self.dataset(scenario), scenario.training
            own = self.plugins.load(settings.model) if is_plugin(settings.model) else None
            problem = Problem.of(dataset, settings, scenario.seed, scenario.data.task, own)
            return Trainer(problem, dataset.test_rows)

        return self._once(_trainer_key(scenario), make)

    def curve(self, scenario: Scenario, measured: Measured) -> "LearningCurve":
        from mcfl_abm.learning.learning_curve import measure_curve

        design = measured.subsets, measured.repeats, scenario.seed
        return self._once(
            (_trainer_key(scenario), design),
            lambda: measure_curve(
                self.trainer(scenario), self.dataset(scenario).train_rows, *design
            ),
        )

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made


def _dataset_key(scenario: Scenario) -> tuple[Data, Owners, int, bool]:
    assert scenario.data is not None
    holdings = Owners(**{key: getattr(scenario.owners, key) for key in _HOLDING_KEYS})
    three_parts = isinstance(scenario.value, Retrained)  # It pays by rows.
    return scenario.data, holdings, scenario.seed, three_parts


def _trainer_key(scenario: Scenario) -> Hashable:
    schedule_free = replace(scenario.training, syncs=None, local_steps=None, theory_constant=1.0)
    return _dataset_key(scenario), schedule_free
