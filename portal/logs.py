"""Whatever the process logs passes the redactor, tracebacks and libraries' messages included."""

import logging
from collections.abc import Callable

from registry.redaction import Redactor


class RedactingFormatter(logging.Formatter):
    # Replaced once the models are loaded, by one that knows the bundles' secrets.
    redactor: Callable[[], Redactor] = Redactor

    def format(self, record: logging.LogRecord) -> str:
        return RedactingFormatter.redactor().text(super().format(record))
