"""The shared records that are away, and the errors that they took along.

Only counts are kept, so it is not known which of the records have come back.
"""

from typing import NamedTuple

from g2audit_stream.alerts.activity import Turnover


class Absence(NamedTuple):
    records: int = 0
    errors: float = 0
    # Those of both that had left by some moment, and so are due back before the others.
    first_records: int = 0
    first_errors: float = 0

    def after(self, turnover: Turnover) -> "Absence":
        """With the most errors that may yet come back, in whatever order the records do."""
        left, taken, returned, brought = turnover
        records = max(0, self.records - returned)
        return Absence(records + left, min(records, max(0, self.errors - brought)) + taken)

    def after_in_order(self, turnover: Turnover) -> "Absence":
        """If records return as they left, the errors that the first came back without are fixed."""
        first = Absence(self.first_records, self.first_errors).after(
            turnover._replace(left=0, taken=0)
        )
        others = Absence(self.records - self.first_records, self.errors - self.first_errors).after(
            turnover._replace(
                returned=max(0, turnover.returned - self.first_records),
                brought=max(0, turnover.brought - round(self.first_errors)),
            )
        )
        due = first if first.records else others
        return Absence(first.records + others.records, first.errors + others.errors, *due[:2])
