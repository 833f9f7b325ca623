"""Errors whose message is one plain line for the user."""


class AuditError(Exception):
    """Anything that a user can put right. The message names the cause."""


class BadInput(AuditError):
    """A file, event, argument or setting cannot be used."""


class TooLarge(BadInput):
    """Input is past one of the stated limits."""


class NotFound(AuditError):
    """No such audit, record, entity, finding or incident."""


class Conflict(AuditError):
    """The state is no longer what the caller saw."""


class Unavailable(AuditError):
    """A server cannot take the work now. The same call may succeed later."""


class Loading(Unavailable):
    """Commits are paused while a side is replaced."""
