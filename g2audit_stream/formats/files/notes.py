"""What a reader had to assume, or saw that is probably a mistake."""

import warnings


class InputWarning(UserWarning):
    """A note on a file or data frame that was read. Commands print it on standard error."""


def note(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
