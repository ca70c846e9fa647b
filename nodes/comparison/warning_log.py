"""Collection of the warnings that are logged during a comparison."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from acutance.core.system.utf8 import escape_invalid_utf8

_collected_messages: ContextVar[list[str]] = ContextVar("collected_messages")


@contextmanager
def collect_warnings(messages: list[str]) -> Iterator[None]:
    """Append to `messages` the warnings that this thread logs in the block, while a `WarningLog` is installed."""
    with _collected_messages.set(messages):
        yield


class WarningLog(logging.Handler):
    """Passes Acutance's warnings to `collect_warnings`, and removes the text `hidden_prefix` from all messages."""

    def __init__(self, hidden_prefix: str) -> None:
        super().__init__(logging.WARNING)
        self._hidden_prefix = hidden_prefix
        self._first_records: dict[str, logging.LogRecord] = {}

    @contextmanager
    def install(self) -> Iterator[None]:
        """Handle the block's messages. Other handlers get each one once, though several threads may log it."""
        logger = logging.getLogger("acutance")
        other_handlers = list(logger.handlers)
        logger.addHandler(self)
        for handler in other_handlers:
            handler.addFilter(self._filter_record)
        try:
            yield
        finally:
            for handler in other_handlers:
                handler.removeFilter(self._filter_record)
            logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        messages = _collected_messages.get([])
        if (message := self.clean_message(record.getMessage())) not in messages:
            messages.append(message)

    def clean_message(self, message: object) -> str:
        """Return `message` as valid text, without the hidden prefix."""
        return escape_invalid_utf8(str(message).replace(self._hidden_prefix, ""))

    def _filter_record(self, record: logging.LogRecord) -> bool:
        message = self.clean_message(record.getMessage())
        record.msg, record.args = message, None
        return self._first_records.setdefault(message, record) is record
