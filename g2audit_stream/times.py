"""Moments are integer milliseconds since the epoch inside, and ISO 8601 in UTC outside."""

import re
import time
from datetime import UTC, datetime

from g2audit_stream.errors import BadInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?)([smhd])"
_DURATION = re.compile(f"(?:{_PART})+")


def now() -> int:
    return time.time_ns() // 1_000_000


def iso(moment: int) -> str:
    text = datetime.fromtimestamp(moment / 1000, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def parse_time(value: str | datetime) -> int:
    """ISO 8601, `now`, or how long ago. A zone is required: a wrong guess would skip events."""
    if value == "now":
        return now()
    if isinstance(value, str) and _DURATION.fullmatch(value):
        return max(0, now() - round(parse_duration(value) * 1000))
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise BadInput(f"{value!r} is not a time: write it as 2027-01-02T09:30:00Z") from None
    if moment.tzinfo is None:
        raise BadInput(f"the time {value} has no zone: end it with Z or an offset such as +08:00")
    if not 1970 < moment.year < 9999:
        raise BadInput(f"the time {value} is out of range")
    return round(moment.timestamp() * 1000)


def parse_duration(text: str) -> float:
    """Seconds, from text such as `90s`, `5m`, `1h30m` or `30d`."""
    if not _DURATION.fullmatch(text):
        raise BadInput(f"{text!r} is not a duration: write it as 30s, 5m, 2h or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
