"""Take records that the engine has deleted out of all that an audit stores.

Each step is a commit that can be repeated, so a run that is killed is finished by another.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from g2audit_stream.alerts.activity import HARMS
from g2audit_stream.alerts.delivery.messages import quoted
from g2audit_stream.alerts.delivery.outbox import RECEIVER_KINDS
from g2audit_stream.alerts.keys import AlertKeys
from g2audit_stream.core import ids
from g2audit_stream.core.claims import set_rivals
from g2audit_stream.core.columns import Blobs
from g2audit_stream.core.sides import SIDES
from g2audit_stream.core.state import RECORD, blank_rows
from g2audit_stream.errors import BadInput, Conflict, NotFound
from g2audit_stream.pipeline.commit import PendingCommit, writing
from g2audit_stream.pipeline.labels import forget_labels
from g2audit_stream.queries.findings import naming
from g2audit_stream.queries.findings.categories import CATEGORIES
from g2audit_stream.store import breakdowns, scrubbing
from g2audit_stream.store.codec import Edit
from g2audit_stream.store.generations import sweep
from g2audit_stream.store.label_figure import follower_of
from g2audit_stream.store.redis.pinned import Command
from g2audit_stream.store.reviews import ReviewLog
from g2audit_stream.store.schema import unique
from g2audit_stream.store.store import Store
from g2audit_stream.store.tables import TABLE_OF, Tables
from g2audit_stream.store.transaction import Transaction, being_replaced
from g2audit_stream.store.view import View, viewing
from g2audit_stream.tabular import Tabular

_ENTITY = pl.col("entity")
_ENDS = [f"{side}_{end}" for side in SIDES for end in ("from", "to")]
_BY_RECORD = ("prior:drawn", "prior:corrected", "attributes", "attributes:released")
_SPLINK_SEPARATOR = "-__-"  # between a source and a record's id, in a cluster's id
# The stored JSON fields that hold entity ids.
_ENTITY_FIELDS = {"entity_id", "entities", "labels", "sizes key", "suspects", *HARMS}


@dataclass(frozen=True)
class Forgotten(Tabular):
    """How many `records` were erased, how many of them `from_baseline`, and their `moves`."""

    records: int  # of those given, the ones that the audit still knew
    from_baseline: int
    moves: int  # in the change log
    # Entities that an engine named after one of the records, and that still hold others.
    namesakes: list[str]


def forget(
    store: Store, data_source: str, record_ids: Sequence[str], progress: Callable[[str], None]
) -> Forgotten:
    records = [*dict.fromkeys(naming.stored_record(data_source, each) for each in record_ids)]
    if not records or not all(records):
        raise BadInput("give the id of each record to forget")
    viewing(store, lambda view: _deleted(view.tables, records))
    sweep(store)  # a loader that was killed has left a copy of the tables
    plain_ids = [each.strip() for each in record_ids]
    labelled = follower_of(store).follow(store).given.records.ids
    forget_labels(store, records, partial(_redaction(plain_ids, {}), "note"))
    stored = writing(store, partial(_remove, records), len(records))

    progress("Reading the change log")
    moves = scrubbing.logged(store, pl.col("record").is_in(records))
    # Rewriting the log hides some namesakes from a second attempt, so they are stored meanwhile.
    unfinished = store.keys.of("forgetting")
    found = store.call("HGETALL", unfinished)
    new_ids = {k.decode(): v.decode() for k, v in zip(found[::2], found[1::2], strict=True)}
    known = {*new_ids, *_named_homes(moves)}
    is_namesake = _ENTITY.is_in(known) | _is_named_after(records)
    logged = scrubbing.logged_entities(store, is_namesake)
    known |= {*logged["entity"], *_entities_in_json(store).filter(is_namesake)["entity"]}
    new_ids = {name: f"forgotten-{unique()}" for name in known} | new_ids
    if namesakes := list(new_ids):
        store.call("HSET", unfinished, *chain(*new_ids.items()))
    possible = [*known | _spellings(records)]
    in_use = writing(store, partial(_remove_emptied, possible), len(possible))
    renamed = {old: new for old, new in new_ids.items() if old not in in_use}
    entries = {*moves["entry"], *logged.filter(_ENTITY.is_in([*renamed]))["entry"]}

    progress("Rewriting the logs")
    redact = _redaction(plain_ids, renamed)
    for keys in _json_keys(store):
        scrubbing.rewrite_json(store, keys, redact, AlertKeys(store.keys).token)
    scrubbing.rewrite_log(store, sorted(entries), set(records), renamed)
    if namesakes:
        store.call("HDEL", unfinished, *namesakes)
    return Forgotten(
        records=len(
            {*stored["record"], *moves["record"], *labelled.filter(labelled.is_in(records))}
        ),
        from_baseline=stored["prior"].count(),
        moves=len(moves),
        namesakes=sorted(map(naming.plain, in_use)),
    )


def _check_no_builder(tables: Tables) -> None:
    """A running load's tables and log entries are out of reach, and could bring the ids back."""
    builder = tables.connection.call("GET", tables.keys.builder_lease)
    if builder not in (None, tables.head.generation.encode()):
        raise being_replaced(tables.keys.audit)


def _deleted(tables: Tables, records: list[str]) -> pl.DataFrame:
    """The RECORDS rows of the stored records. Raises if the newer side still has any."""
    _check_no_builder(tables)
    rows = tables.records(tables.find("records", records)()["number"])
    if len(live := rows.filter(~pl.col("newer").str.ends_with(ids.PART))):
        name = live.select(ids.record_id_of(pl.col("record")))[0, 0]
        raise Conflict(
            f"record {name[:80]!r} is on the newer side, so nothing was forgotten: delete it "
            "first, by an event or with a run that lacks it"
        )
    return rows


def _remove(records: list[str], transaction: Transaction) -> pl.DataFrame:
    """Remove the records' rows, with their versions and their place in the baseline."""
    tables = Tables.of(transaction)
    stored = _deleted(tables, records)
    commands: list[Command | bytes] = []
    if len(stored):
        pending = PendingCommit(
            tables, "prior" if stored["prior"].count() else "newer", transaction.now
        )
        rows = pending.state.records
        rows.name(Blobs.from_series(stored["record"]))()
        set_rivals("prior", Blobs.blank(len(rows)), pending.state)
        rows.after = blank_rows(RECORD, len(rows)) | {"id": rows.after["id"]}
        pending.tally()
        pending.encode()
        commands += pending.commands
    gone = Blobs.of(records)
    commands += tables.commands(Edit(table, removed=gone) for table in _BY_RECORD)
    commands += ReviewLog(View(transaction.store, tables)).forgetting(records)
    commands.append(breakdowns.erasing(transaction.store))
    for retries in tables.head.renumbered.values():
        for name in (record + end for record in records for end in ("", ids.PART)):
            retries.pop(name, None)
    transaction.commit(commands)
    return stored


def _spellings(records: list[str]) -> set[str]:
    """The ids that Splink, a match list and others give an entity, after one of these records.

    A bare number is left out, since an engine that counts its entities gives those too.
    """
    names = set()
    for source, own in (record.split(ids.PART) for record in records):
        names |= set() if own.isdecimal() else {own}
        if source:
            names.add(f"{source}:{own}")
            names |= {each + _SPLINK_SEPARATOR + own for each in (source, source.lower())}
    return names


def _is_named_after(records: list[str]) -> pl.Expr:
    """One of the `_spellings`, or Splink's with the source in any letter case."""
    source, own = (_ENTITY.str.splitn(_SPLINK_SEPARATOR, 2).struct[at] for at in (0, 1))
    record = source.str.to_uppercase() + ids.PART + own
    return _ENTITY.is_in(_spellings(records)) | record.is_in(records)


def _named_homes(moves: pl.DataFrame) -> list[str]:
    """For an entity that held the record, a bare number or another source's name is enough."""
    homes = moves.unpivot(_ENDS, index="record", value_name="entity")
    own = pl.col("record").str.split_exact(ids.PART, 1).struct[1]
    named = homes.filter(_ENTITY.eq(own) | _ENTITY.str.ends_with(_SPLINK_SEPARATOR + own))
    return named["entity"].unique().to_list()


def _entities_in_json(store: Store) -> pl.DataFrame:
    """Reviews and incidents name entities that the change log has lost, or never had."""
    entities = []
    for field, text in scrubbing.json_texts(store, [*chain(*_json_keys(store))]):
        if field in _ENTITY_FIELDS:
            entities.append(text)
        elif field == "finding":
            with suppress(NotFound):  # it is a label's id
                entities.append(naming.parse_finding_id(text)[1])
    return pl.DataFrame({"entity": entities}, {"entity": str})


def _remove_emptied(entities: list[str], transaction: Transaction) -> set[str]:
    """Remove the rows that emptied entities kept for their versions. Returns those in use."""
    tables, in_use, edits = Tables.of(transaction), set(), []
    _check_no_builder(tables)
    for side in SIDES:
        rows = tables.find(side, entities)()
        is_empty = rows["size"] + rows["losses"] == 0
        in_use |= {*rows["id"][~is_empty].texts()}
        edits.append(Edit(TABLE_OF[side], removed=Blobs.packed(rows["number"][is_empty])))
        edits.append(Edit(f"{side}:departed", removed=rows["id"][is_empty]))
        for name in {*entities} - {*rows["id"][~is_empty].texts()}:
            tables.head.renumbered[side].pop(name, None)
    transaction.commit(tables.commands(edits))
    return in_use


def _json_keys(store: Store) -> tuple[list[str], list[str]]:
    """For two transactions, since a worker writes the alerts' keys while a long log is read."""
    alerts = AlertKeys(store.keys)
    return [*map(store.keys.of, ("reviews", "reviews:marks", "reviews:undo"))], [
        *(alerts.open, alerts.resolved, alerts.memory, alerts.slices),
        *(alerts.silence, alerts.adoption, *map(alerts.outbox, RECEIVER_KINDS)),
    ]


def _redaction(record_ids: list[str], renamed: dict[str, str]) -> scrubbing.Redact:
    findings = {
        naming.finding_id(category, old): naming.finding_id(category, new)
        for category in CATEGORIES
        for old, new in renamed.items()
    }
    entities = {name: new for old, new in renamed.items() for name in (old, naming.plain(old))}
    longest_first = sorted([*record_ids, *entities], key=len, reverse=True)
    words = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, longest_first))})(?![^\W_])")

    def redact(field: str, text: str) -> str:
        if field == "note":
            return words.sub("[forgotten]", text)
        if field == "record_ids":  # of a contradicted label, in an incident's evidence
            return "[forgotten]" if text in record_ids else text
        if field == "summary":
            for old, new in entities.items():
                text = text.replace(quoted(old), quoted(new))
        if field == "finding":
            return findings.get(text, text)
        return entities.get(text, text) if field in _ENTITY_FIELDS and text not in HARMS else text

    return redact
