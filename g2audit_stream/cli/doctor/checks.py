"""What one check found."""

from dataclasses import dataclass
from typing import Literal

from g2audit_stream.errors import AuditError

# A problem stops the service, loses data or makes figures wrong. A warning may come to that.
Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Check:
    name: str
    subject: str
    level: Level
    found: str
    fix: str | None = None


@dataclass(frozen=True)
class Checked:
    """What is being checked: the settings, a server, an audit or a topic."""

    name: str

    def ok(self, check: str, found: str) -> Check:
        return Check(check, self.name, "ok", found)

    def warning(self, check: str, found: str, fix: str) -> Check:
        return Check(check, self.name, "warning", found, fix)

    def problem(self, check: str, found: str, fix: str) -> Check:
        return Check(check, self.name, "problem", found, fix)

    def failed(self, check: str, error: AuditError, fix: str) -> Check:
        return self.problem(check, f"{str(error).rstrip('.')}.", fix)
