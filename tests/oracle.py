"""The definitions worked by brute force, sharing no code with the product."""

from collections import Counter, defaultdict
from dataclasses import asdict
from fractions import Fraction
from itertools import combinations
from math import comb, inf, log


def grouping(text):
    """`AB C` is records A and B in one entity, and C in another."""
    return {("", r): str(i) for i, entity in enumerate(text.split()) for r in entity}


def _members(side, records):
    entities = defaultdict(set)
    for record in records:
        entities[("alone", record) if side[record] is None else side[record]].add(record)
    return {record: members for members in map(frozenset, entities.values()) for record in members}


def _pairs_one_by_one(shared, in_prior, in_newer):
    return Counter((b in in_prior[a], b in in_newer[a]) for a, b in combinations(shared, 2))


def _pairs_by_formula(shared, in_prior, in_newer):
    def pairs(key):
        return sum(comb(size, 2) for size in Counter(map(key, shared)).values())

    prior, newer = pairs(in_prior.get), pairs(in_newer.get)
    both = pairs(lambda record: (in_prior[record], in_newer[record]))
    return {
        (True, True): both,
        (True, False): prior - both,
        (False, True): newer - both,
        (False, False): comb(len(shared), 2) - prior - newer + both,
    }


def counts(prior, newer):
    """`prior` and `newer` map each record to its entity id, or to None where it stands alone."""
    shared = prior.keys() & newer.keys()
    in_prior, in_newer = _members(prior, shared), _members(newer, shared)
    count = _pairs_one_by_one if len(shared) < 300 else _pairs_by_formula
    pairs = count(shared, in_prior, in_newer)
    statuses, merged_into = Counter(), set()
    for entity in set(in_prior.values()):
        pieces = {in_newer[record] for record in entity}
        pure = all(piece <= entity for piece in pieces)
        statuses[len(pieces) > 1, pure] += 1
        if len(pieces) == 1 and not pure:
            merged_into |= pieces
    whole = _members(newer, newer)
    mixed = {e for e in set(in_newer.values()) if not e <= in_prior[next(iter(e))]}
    return {
        "records": {
            "shared": len(shared),
            "only_prior": len(prior) - len(shared),
            "only_newer": len(newer) - len(shared),
        },
        "entities": {
            "prior": len(set(in_prior.values())),
            "newer": len(set(in_newer.values())),
            "common": statuses[False, True],
            "split": statuses[True, True],
            "merged": len(merged_into),
            "overlapped": statuses[True, False],
            "recombined": len(mixed - merged_into),
        },
        "pairs": {
            "prior": pairs[True, True] + pairs[True, False],
            "newer": pairs[True, True] + pairs[False, True],
            "common": pairs[True, True],
            "new_positive": pairs[False, True],
            "new_negative": pairs[True, False],
            "same_negative": pairs[False, False],
            "outside": sum(len(whole[record]) - len(in_newer[record]) for record in shared),
            "unjudged_prior": _unjudged(prior, shared),
            "unjudged_newer": _unjudged(newer, shared),
        },
    }


def _unjudged(side, shared):
    """Each one-sided record's pairs. A pair of two such records is met twice."""
    whole = _members(side, side)
    one_sided = side.keys() - shared
    with_shared = sum(len(whole[record] & shared) for record in one_sided)
    return with_shared + sum(len(whole[record] - shared) - 1 for record in one_sided) // 2


def completed(side, other):
    """`side`, with the records that only `other` has standing alone."""
    return dict.fromkeys(other) | side


def bcubed_precision(prior, newer):
    shared = prior.keys() & newer.keys()
    in_prior, in_newer = _members(prior, shared), _members(newer, shared)
    shares = [Fraction(len(in_prior[r] & in_newer[r]), len(in_newer[r])) for r in shared]
    return float(sum(shares) / len(shares)) if shares else None


def homogeneity(prior, newer):
    """One less the share of the prior side's entropy that is left once the newer is known."""
    shared = prior.keys() & newer.keys()
    in_prior, in_newer = _members(prior, shared), _members(newer, shared)
    entropy = sum(log(len(shared) / len(in_prior[r])) for r in shared)
    left = sum(log(len(in_newer[r]) / len(in_prior[r] & in_newer[r])) for r in shared)
    return 1 - left / (entropy or 1) if shared else None


def splits(prior, newer):
    """Cuts one piece off at a time, until each prior entity lies within a newer one."""
    shared = prior.keys() & newer.keys()
    in_newer, cuts = _members(newer, shared), 0
    for entity in set(_members(prior, shared).values()):
        while entity := entity - in_newer[next(iter(entity))]:
            cuts += 1
    return cuts


def matched(prior, newer):
    whole = _members(newer, newer)
    company = [len(whole[record]) > 1 for record in newer.keys() - prior.keys()]
    return sum(company) / len(company) if company else None


def counts_of(figures):
    """The part of a snapshot, as an object or as JSON, that `counts` gives."""
    fields = figures if isinstance(figures, dict) else asdict(figures)
    return {
        part: {name: fields[part][name] for name in names} for part, names in counts({}, {}).items()
    }


class Side:
    """One side under events, applied one at a time."""

    def __init__(self, loaded=()):
        self._entities = dict(loaded)
        self._versions = {}
        self._claims = None

    def apply(self, event, time=0):
        whole = "record_id" not in event
        key = event["entity_id"] if whole else _record(event)
        version = event.get("version")
        if version is not None:
            if version < self._versions.get(key, -inf):
                return
            self._versions[key] = version
        if whole:
            if self._claims is None:
                self._claims = defaultdict(lambda: (-inf, set()))
                for record, entity in self._entities.items():
                    self._claims[entity or ("alone", record)][1].add(record)
            records = {_record(member) for member in event.get("records", ())}
            for record in records:
                self._claims.pop(("alone", record), None)
            self._claims[key] = (time if version is None else version, records)
        elif event.get("deleted"):
            self._entities.pop(key, None)
        else:
            self._entities[key] = event["entity_id"]

    @property
    def entities(self):
        if self._claims is None:
            return self._entities
        ranked = sorted(self._claims.items(), key=lambda claim: (claim[1][0], str(claim[0])))
        return {
            record: entity if isinstance(entity, str) else None
            for entity, (_, records) in ranked
            for record in records
        }


def _record(fields):
    return fields.get("data_source", ""), fields["record_id"]
