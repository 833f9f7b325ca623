"""Small builders that many tests use."""

import orjson
import polars as pl

from g2audit_stream import auditor
from g2audit_stream.audit.events import Events
from g2audit_stream.formats.events.decode import NATIVE, decode
from tests import oracle


def frame(entities):
    """A data frame to load, from text such as `AB C` or from {(source, id): entity id}."""
    entities = oracle.grouping(entities) if isinstance(entities, str) else entities
    rows = [(source, record, entity) for (source, record), entity in entities.items()]
    schema = dict.fromkeys(("DATA_SOURCE", "RECORD_ID", "CLUSTER_ID"), pl.String)
    return pl.DataFrame(rows, schema, orient="row")


def assignments(entities, **more):
    """Per-record events, from what `frame` takes."""
    entities = oracle.grouping(entities) if isinstance(entities, str) else entities
    return [
        {"data_source": source, "record_id": record, "entity_id": entity, **more}
        for (source, record), entity in entities.items()
    ]


def commit(audit, side, events, times=None, source=NATIVE):
    """One batch in which each event is a message with its own time. Gives the refusals."""
    values = [orjson.dumps(event) for event in events]
    decoded = decode(values, [None] * len(values), times or [0] * len(values), source)
    assert decoded.rejected == {}
    return auditor.commit(audit.store, lambda draft: draft.take(side, Events(decoded.events)))


def assert_exact(audit, prior, newer):
    assert oracle.counts_of(audit.snapshot()) == oracle.counts(prior, newer)
    assert audit.verify().mismatches == []
