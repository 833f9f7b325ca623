"""Random audits, and their findings worked out from the definitions by brute force."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from tests.helpers import commit

SOURCES = ("CRM", "CRM2", "WEB", "")
KEYS = ("NAME", "NAME+DOB", "PHONE", None)


@dataclass
class Case:
    """Each side maps (source, id) to (entity id, match key)."""

    prior: dict
    newer: dict

    def swapped(self):
        return Case(self.newer, self.prior)

    def entities(self, side):
        return {record: entity for record, (entity, _) in getattr(self, side).items()}

    def members(self, side):
        found = defaultdict(set)
        for record, entity in self.entities(side).items():
            found[record if entity is None else entity].add(record)
        return found

    def home(self, side, record):
        entity = getattr(self, side)[record][0]
        return record if entity is None else entity

    def findings(self, strangers=frozenset()):
        """{(category, entity id): (its entity's records, its grid's records, damage)}."""
        shared = self.prior.keys() & self.newer.keys()
        priors, newers = self.members("prior"), self.members("newer")
        found, landed = {}, defaultdict(set)
        for entity, own in priors.items():
            pieces = {self.home("newer", record) for record in own & shared}
            around = set().union(*(newers[piece] for piece in pieces))
            if len(pieces) > 1:
                category = "split" if around & shared <= own else "overlapped"
                found[category, entity] = (own, own | around, self._apart("newer", own & shared))
            elif pieces:
                landed[pieces.pop()] |= own
        for entity, own in newers.items():
            grid = own | landed[entity]
            if damage := self._apart("prior", own & shared):
                found["merged" if landed[entity] else "recombined", entity] = (own, grid, damage)
            if damage := len(own & shared) * len(own & strangers):
                found["strangers", entity] = (own, grid, damage)
        return found

    def _apart(self, side, records):
        return sum(self.home(side, a) != self.home(side, b) for a, b in combinations(records, 2))

    def wrong_pair_ends(self, side):
        """For each record, the pairs that `side` puts it in and the other side does not."""
        other, ends = "newer" if side == "prior" else "prior", Counter()
        for members in self.members(side).values():
            for pair in combinations(members & getattr(self, other).keys(), 2):
                if self.home(other, pair[0]) != self.home(other, pair[1]):
                    ends.update(pair)
        return ends


def events(side):
    return [
        {"data_source": source, "record_id": record, "entity_id": entity, "match_key": key}
        for (source, record), (entity, key) in side.items()
    ]


def random_case(seed, records=120):
    rng = random.Random(seed)
    case = Case({}, {})
    for number in range(records):
        record = (rng.choice(SOURCES), f"r{number}")
        truth = rng.randrange(records // 3)
        joined = f"n{truth - truth % 2 * (truth % 3 == 0)}"
        choices = [joined, f"n{truth}/b", f"n{rng.randrange(records // 3)}", "runaway", None]
        (entity,) = rng.choices(choices, [70, 12, 4, 10, 4])
        if rng.random() < 0.88:
            case.prior[record] = (None if rng.random() < 0.05 else f"p{truth}", rng.choice(KEYS))
        if rng.random() < 0.9:
            case.newer[record] = (entity, rng.choice(KEYS))
    return case


def stream(audit, case, batches=3):
    commit(audit, "prior", events(case.prior))
    newer = events(case.newer)
    for start in range(batches):
        commit(audit, "newer", newer[start::batches])
    return case


def pages(read):
    """Every page of `read(cursor)`."""
    found = [read(None)]
    while found[-1].next:
        found.append(read(found[-1].next))
        assert len(found) < 2000
    return found


def listed(findings, **query):
    return [
        row for page in pages(lambda at: findings.page(cursor=at, **query)) for row in page.findings
    ]


def records_of(read):
    return [row for page in pages(read) for row in page.records]


def key(row):
    return row.data_source, row.record_id
