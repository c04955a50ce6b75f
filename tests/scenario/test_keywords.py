import pytest

import mcfl_abm as mcfl
from mcfl_abm.scenario import overrides
from mcfl_abm.scenario.first_keys import FIRST_KEYS, FIRST_VALUE_KEYS
from mcfl_abm.scenario.keys import key_types
from mcfl_abm.scenario.parse import SECTION_KEYS, TOP_KEYS, VALUE_KINDS


def test_every_key_and_keyword_of_the_first_release_is_still_there():
    assert {*SECTION_KEYS, *TOP_KEYS} >= FIRST_KEYS
    for kind, keys in FIRST_VALUE_KEYS.items():
        assert {f"value.{key}" for key in key_types(VALUE_KINDS[kind])} >= keys
    for key in FIRST_KEYS.union(*FIRST_VALUE_KEYS.values()):
        assert overrides.from_keywords({key.split(".")[-1]: 1}) == {key: 1}


def test_every_key_is_reached_with_its_section_in_front():
    for key in SECTION_KEYS:
        assert overrides.from_keywords({key.replace(".", "_"): 1}) == {key: 1}


def test_a_later_key_takes_no_keyword_from_another(monkeypatch):
    later = ["platform.strategy", "owners.mood", "platform.mood", "platform.temper"]
    monkeypatch.setattr(overrides, "_KEYWORDS", overrides.flat_keywords([*SECTION_KEYS, *later]))
    given = {"strategy": 1, "platform_strategy": 2, "temper": 3, "owners_mood": 4}
    meant = {"owners.strategy": 1, "platform.strategy": 2, "platform.temper": 3, "owners.mood": 4}
    assert overrides.from_keywords(given) == meant
    with pytest.raises(mcfl.InputError, match="Write owners_mood or platform_mood"):
        overrides.from_keywords({"mood": 1})
