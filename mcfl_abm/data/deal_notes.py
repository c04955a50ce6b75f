"""What a user should be told about one deal of the rows."""

from collections.abc import Iterator

import numpy as np

from mcfl_abm.data.partition import Deal
from mcfl_abm.data.parts import groups_of
from mcfl_abm.data.records import Part, Records
from mcfl_abm.errors import counted, shown

_WITHOUT_A_CLASS = {
    Part.TRAINING: "no model can learn it",
    Part.VALIDATION: "payment takes no account of it",
    Part.TEST: "the test score means nothing for it",
}


def validation_note(records: Records, deal: Deal) -> str:
    if not (count := len(deal.rows_in(Part.VALIDATION))):
        return ""
    judged = f"Payment is judged on {counted(count, 'validation row')}"
    if records.validation is not None:
        return f"{judged} of the platform's own, from {records.validation.name}."
    return (
        f"{judged} from the owners' own data, where an owner's junk spoils them too. "
        "A file of the platform's own rows, in data.validation, is safer."
    )


def deal_warnings(records: Records, deal: Deal) -> tuple[str, ...]:
    found = list(_missing_classes(records, deal))
    if Part.VALIDATION in deal.parts:
        found += (
            records.repeats.sentences() if records.repeats.by_nature else _overlap(records, deal)
        )
    elif records.validation is not None:
        found.append("data.validation is not used, as this value does not pay by the rows.")
    return tuple(found)


def _missing_classes(records: Records, deal: Deal) -> Iterator[str]:
    for part, consequence in _WITHOUT_A_CLASS.items() if records.classes else ():
        targets = records.with_platform_rows.targets[deal.rows_in(part)].astype(np.int64)
        absent = np.flatnonzero(np.bincount(targets, minlength=len(records.classes)) == 0)
        if len(targets) and len(absent):
            others = counted(len(absent) - 1, "other class", "other classes")
            yield (
                f"No {part.name.lower()} row has the class {shown(records.classes[absent[0]])} "
                f"({counted(int((records.targets == absent[0]).sum()), 'row')} in all), so "
                f"{consequence}.{f' The same goes for {others}.' if len(absent) > 1 else ''} "
                "Add rows, merge rare classes, or fix the parts with data.fold."
            )


def _overlap(records: Records, deal: Deal) -> Iterator[str]:
    groups, count = groups_of(records), len(records.targets)
    judged = groups[deal.rows_in(Part.VALIDATION)]
    if records.validation is not None and (both := int(np.isin(groups[:count], judged).sum())):
        yield (
            f"Left out of the owners' data for being in {records.validation.name} too: "
            f"{counted(both, 'row')}."
        )
    if leaked := int(np.isin(judged, groups[deal.rows_in(Part.TRAINING)]).sum()):
        yield (
            f"data.fold puts {counted(leaked, 'validation row')} among the training rows too, so "
            "their owners are paid for rows that they are judged on. Give copies the same fold."
        )
