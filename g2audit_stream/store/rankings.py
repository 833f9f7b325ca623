"""Resume a ranking, or the log of recent changes, at a place that may no longer be in it."""

from collections.abc import Sequence
from typing import NamedTuple

from g2audit_stream.core.ids import FIELD, ITEM
from g2audit_stream.core.sides import Side
from g2audit_stream.core.totals import Kind
from g2audit_stream.store.view import View
from g2audit_stream.store.writes import RECENT_ENTRIES

# Redis has no seek to a (score, member), so this bisects the tie. Lua's own `<` follows the locale.
_RANKED = """
local function above(a, b)
  for i = 1, math.min(#a, #b) do
    local x, y = a:byte(i), b:byte(i)
    if x ~= y then return x > y end
  end
  return #a > #b
end
local found = {}
for k, key in ipairs(KEYS) do
  local low = redis.call('ZCOUNT', key, '(' .. ARGV[1], '+inf')
  local high = low + redis.call('ZCOUNT', key, ARGV[1], ARGV[1])
  while low < high do
    local middle = math.floor((low + high) / 2)
    if above(redis.call('ZREVRANGE', key, middle, middle)[1], ARGV[2]) then low = middle + 1
    else high = middle end
  end
  found[k] = redis.call('ZREVRANGE', key, low, low + ARGV[3] - 1, 'WITHSCORES')
end
return found
"""
# The oldest commit of a full log may have been cut in two, so it is left out.
_RECENT = """
local key, length = KEYS[1], redis.call('LLEN', KEYS[1])
local function sequence_at(i) return tonumber(redis.call('LINDEX', key, i):match('^%d+')) end
local function first_at_or_below(sequence)
  local low, high = 0, length
  while low < high do
    local middle = math.floor((low + high) / 2)
    if sequence_at(middle) > sequence then low = middle + 1 else high = middle end
  end
  return low
end
if length >= tonumber(ARGV[3]) then length = first_at_or_below(sequence_at(-1)) end
local start = first_at_or_below(tonumber(ARGV[1]))
if start == length then return {} end
local last = sequence_at(math.min(start + ARGV[2], length) - 1)
return redis.call('LRANGE', key, start, first_at_or_below(last - 1) - 1)
"""


class Changes(NamedTuple):
    """Some of the wide entities that one commit changed."""

    sequence: int
    time: int
    side: Side
    entities: list[str]


def ranked(
    view: View, tables: Sequence[tuple[Side, Kind]], start: tuple[int, str] | None, count: int
) -> list[tuple[int, str, Side]]:
    """From each table, the `count` highest (damage, entity) rows at or below `start`."""
    if not tables:
        return []
    keys = [view.key(side, kind) for side, kind in tables]
    if start:
        replies = view.connection.call("EVAL", _RANKED, len(keys), *keys, *start, count)
    else:
        replies = view.connection.pipeline(
            ("ZREVRANGE", key, 0, count - 1, "WITHSCORES") for key in keys
        )
    return [
        (int(float(score)), entity.decode(), side)
        for (side, _), rows in zip(tables, replies, strict=True)
        for entity, score in zip(rows[::2], rows[1::2], strict=True)
    ]


def recent(view: View, sequence: int, entries: int) -> list[Changes]:
    """Whole commits from `sequence` backwards, until about so many `entries` of the log."""
    key = view.tables.key("recent")
    found = view.connection.call("EVAL", _RECENT, 1, key, sequence, entries, RECENT_ENTRIES)
    rows = (entry.decode().split(FIELD) for entry in found)
    return [
        Changes(int(at), int(time), view.stored(side), ids.split(ITEM))
        for at, time, side, ids in rows
    ]
