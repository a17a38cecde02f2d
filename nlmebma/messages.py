"""Messages for the user, on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGER = logging.getLogger("nlmebma")


class _Messages(logging.Handler):
    """Looks standard error up each time, because progress bars and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr, flush=True)


_MESSAGES = _Messages()


def show_messages() -> None:
    """Send the package's messages to standard error from now on."""
    _LOGGER.addHandler(_MESSAGES)
    _LOGGER.setLevel(logging.INFO)


@contextmanager
def messages_shown() -> Iterator[None]:
    """Show the package's messages for a while, unless the caller has set up logging of their own."""
    if _LOGGER.hasHandlers() or _LOGGER.level:
        yield
        return
    show_messages()
    try:
        yield
    finally:
        _LOGGER.removeHandler(_MESSAGES)
        _LOGGER.setLevel(logging.NOTSET)
