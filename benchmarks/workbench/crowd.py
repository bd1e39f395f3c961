"""Fills a folder of routines up to 500, with others that use the same verbs for other things in an office."""

import shutil
from itertools import islice, product
from pathlib import Path

from planrail.routines.library import load_library

CROWD = 500

THINGS = [
    "invoice",
    "expense claim",
    "purchase order",
    "room booking",
    "support ticket",
    "contract",
    "shipment",
    "timesheet",
    "job application",
    "holiday request",
    "quote",
    "refund",
    "document",
    "laptop loan",
    "parking permit",
    "training course",
    "press release",
    "survey",
    "visitor badge",
]
VERBS = ("delete", "cancel", "forward", "reassign", "rename")
FILTERS = {
    "last": "the last {thing} from {person}",
    "next": "the next {thing} with {person}",
    "overdue": "every overdue {thing} that is assigned to {person}",
    "unstarted": "every {thing} that {person} has not started",
    "urgent": "the most urgent {thing} of {person}",
}


def _routine(thing: str, verb: str, which: str) -> str:
    name = f"{verb}_{which}_{thing.replace(' ', '_')}"
    return f'''\
def {name}(person: str) -> str:
    """{verb.title()} {FILTERS[which].format(thing=thing, person="{person}")}.

    Examples:
        Can you {verb} {FILTERS[which].format(thing=thing, person="Robin")}?
        >>> {name}(person="Robin")
    """
    return f"Done for {{person}}."
'''


def among_others(routines: Path, folder: Path) -> Path:
    shutil.copytree(routines, folder)
    others = islice(product(THINGS, VERBS, FILTERS), CROWD - len(load_library(routines)))
    (folder / "others.py").write_text("\n\n".join(_routine(*each) for each in others), encoding="utf-8")
    return folder
