"""Feedback, selection and holdout. A case may move away from the holdout, and never towards it."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from evolve.storage import Stored
from fitness.base import Case
from fitness.domain import Timeline

FEEDBACK, SELECTION, HOLDOUT = range(3)
SHARES = (0.4, 0.3, 0.3)
TIMELINE_SHARES = (0.4, 0.4, 0.2)
"""The gate must span a timeline's whole holdout, so a shorter one allows closer decisions."""
_PATCH = 8
"""So few changed rows in one place are taken for an edit by hand."""


class Assignments(Stored):
    """What a module remembers about its splits, for all its populations."""

    cases: dict[str, tuple[int, int]] = {}
    """Each case's split and the number of the addition that brought it, in the order of the file."""
    removed: dict[str, tuple[int, int]] = {}
    """The same for cases that have left the file, in case they return."""
    boundaries: tuple[datetime, datetime] | None = None
    """Where a timeline's selection and holdout begin."""


@dataclass(frozen=True)
class Splits:
    feedback: Sequence[Case]
    selection: Sequence[Case]
    holdout: Sequence[Case]
    """Newest first, which is the order in which the gate takes them."""
    arrival: Mapping[str, int]
    """Grows with each addition, so that the ledger can tell new cases."""

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "feedback": len(self.feedback),
            "selection": len(self.selection),
            "holdout": len(self.holdout),
        }


def assign(cases: Sequence[Case], stored: Assignments) -> Assignments:
    """Give new cases a split: in time order if all are dated, and otherwise evenly within each stratum."""
    past = {**stored.removed, **stored.cases}
    addition = 1 + max((arrival for _, arrival in past.values()), default=0)
    known = past | _corrections(cases, stored, addition)
    groups = linked(cases)
    placed = [_settled(group, known) for group in groups]
    dated = all(case.time for case in cases)
    chosen = _by_time(groups, placed) if dated else _by_stratum(groups, placed)

    assigned: dict[str, tuple[int, int]] = {}
    for group, split in zip(groups, chosen, strict=True):
        # More of a known group is not new evidence.
        first = min((known[case.id][1] for case in group if case.id in known), default=addition)
        assigned |= {case.id: (split, known.get(case.id, (split, first))[1]) for case in group}
    return Assignments(
        cases={case.id: assigned[case.id] for case in cases},
        removed={name: place for name, place in past.items() if name not in assigned},
    )


def gather(cases: Sequence[Case], placed: Assignments) -> Splits:
    parts: list[list[Case]] = [[], [], []]
    for case in cases:
        parts[placed.cases[case.id][0]].append(case)
    arrival = {case.id: placed.cases[case.id][1] for case in parts[HOLDOUT]}
    parts[HOLDOUT].sort(key=lambda case: (_seconds(case), arrival[case.id], _shuffled(case)), reverse=True)
    return Splits(parts[FEEDBACK], parts[SELECTION], parts[HOLDOUT], arrival)


def roll_forward(timeline: Timeline, stored: Assignments) -> Assignments:
    """Move a timeline's boundaries on as it grows. They never go back, even for earlier data."""
    span = timeline.end - timeline.start
    selection, holdout = (timeline.start + span * share for share in accumulate(TIMELINE_SHARES[:2]))
    before = stored.boundaries or (selection, holdout)
    return Assignments(boundaries=(max(selection, before[0]), max(holdout, before[1])))


def stretches(cases: Sequence[Case], timeline: Timeline, placed: Assignments) -> list[range]:
    """For each split, the places of the cases that lie inside it, outcome and all, after its embargo."""
    assert placed.boundaries
    selection, holdout = placed.boundaries
    starts = timeline.start, selection + timeline.embargo, holdout + timeline.embargo
    return [
        range(
            bisect_left(cases, start, key=lambda case: case.time or start),
            bisect_right(cases, end, key=lambda case: case.known_at or end),
        )
        for start, end in zip(starts, (selection, holdout, timeline.end), strict=True)
    ]


def cut(cases: Sequence[Case], places: Sequence[range]) -> Splits:
    feedback, selection, holdout = ([cases[at] for at in stretch] for stretch in places)
    return Splits(feedback, selection, holdout[::-1], {case.id: int(_seconds(case)) for case in holdout})


def linked(cases: Sequence[Case]) -> list[list[Case]]:
    """Group the cases that share a key, directly or through others."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(len(cases)))
    first: dict[str, int] = {}
    for index, case in enumerate(cases):
        for key in case.groups:
            if first.setdefault(key, index) != index:
                sets.merge(first[key], index)
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[sets[index]].append(case)
    return list(groups.values())


def _corrections(cases: Sequence[Case], stored: Assignments, addition: int) -> dict[str, tuple[int, int]]:
    """A row whose text was edited has a new id. It takes the split of the row that stood in its place."""
    present = {case.id for case in cases}

    def runs(ids: Sequence[str], kept: Mapping[str, object] | set[str]) -> dict[str, list[str]]:
        found, anchor = defaultdict(list), ""
        for name in ids:
            if name in kept:
                anchor = name
            else:
                found[anchor].append(name)
        return found

    gone = runs(list(stored.cases), present)
    inherited: dict[str, tuple[int, int]] = {}
    for anchor, fresh in runs([case.id for case in cases], stored.cases).items():
        replaced = gone.get(anchor, [])
        places = [stored.cases[old] for old in replaced]
        if places and max(len(fresh), len(places)) <= _PATCH:
            # Rows may have come and gone beside the edit, so nobody can tell which is which.
            places = [min(places)] * len(fresh)
        elif len(fresh) != len(places):
            places = [(split, addition) for split, _ in places]
        inherited |= {
            new: place for new, place in zip(fresh, places, strict=False) if new not in stored.removed
        }
    return inherited


def _settled(group: Sequence[Case], known: Mapping[str, tuple[int, int]]) -> int | None:
    if any(case.critical for case in group):
        return FEEDBACK  # the search has to see what it must never get wrong
    return min((known[case.id][0] for case in group if case.id in known), default=None)


def _by_stratum(groups: list[list[Case]], placed: list[int | None]) -> list[int]:
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    overall = Counter[int]()

    def count(group: list[Case], split: int) -> None:
        overall[split] += len(group)
        for case in group:
            counts[case.stratum][split] += 1

    def shortfall(tally: Counter[int], split: int, size: int) -> float:
        return round(SHARES[split] * (tally.total() + size) - tally[split], 6)

    chosen = {index: split for index, split in enumerate(placed) if split is not None}
    for index, split in chosen.items():
        count(groups[index], split)
    new = [index for index in range(len(groups)) if index not in chosen]
    for index in sorted(new, key=lambda at: (-len(groups[at]), min(map(_shuffled, groups[at])))):
        group = groups[index]
        tally = counts[min(case.stratum for case in group)]
        needs = [(shortfall(tally, s, len(group)), shortfall(overall, s, len(group))) for s in range(3)]
        chosen[index] = needs.index(max(needs))
        count(group, chosen[index])
    return [chosen[index] for index in range(len(groups))]


def _by_time(groups: list[list[Case]], placed: list[int | None]) -> list[int]:
    starts = [min(map(_seconds, group)) for group in groups]
    order = sorted(range(len(groups)), key=lambda at: (starts[at], min(map(_shuffled, groups[at]))))
    total = sum(map(len, groups))
    chosen, before, reached = [FEEDBACK] * len(groups), 0, FEEDBACK
    in_order = set()
    for index in order:
        group, settled = groups[index], placed[index]
        share = (before + len(group) / 2) / total
        split = bisect_left(list(accumulate(SHARES[:HOLDOUT])), share)
        chosen[index] = split if settled is None else min(split, settled)
        before += len(group)
        if settled is not None and chosen[index] >= reached and not any(case.critical for case in group):
            reached = chosen[index]
            in_order.add(index)
    # A late arrival lies no nearer the holdout than the cases after it. Strays do not count, such as a
    # recent case that once had an old duplicate: one of those would empty the holdout for good.
    ceiling = HOLDOUT
    for index in reversed(order):
        chosen[index] = min(chosen[index], ceiling)
        if index in in_order:
            ceiling = chosen[index]
    return chosen


def _seconds(case: Case) -> float:
    return case.time.timestamp() if case.time else 0.0


def _shuffled(case: Case) -> bytes:
    """An order that looks random, and that neither the file's order nor other rows can change."""
    return hashlib.blake2b(case.id.encode(), digest_size=8).digest()
