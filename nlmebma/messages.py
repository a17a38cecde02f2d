"""Messages for the user, on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGER = logging.getLogger("nlmebma")


class _Messages(logging.Handler):
    """Looks standard error up each time, because progress bars and notebooks replace it."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()  # predicting, validating and reporting often find the same thing

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if record.levelno >= logging.WARNING:
            if text in self._warned:
                return
            self._warned.add(text)
            text = f"Warning: {text}"
        print(text, file=sys.stderr, flush=True)


def show_messages() -> logging.Handler:
    """Send the package's messages to standard error from now on."""
    handler = _Messages()
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    return handler


@contextmanager
def messages_shown() -> Iterator[None]:
    """Show the package's messages for a while, unless the caller has set up logging of their own."""
    if _LOGGER.hasHandlers() or _LOGGER.level:
        yield
        return
    handler = show_messages()
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(logging.NOTSET)
