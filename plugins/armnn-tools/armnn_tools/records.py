"""What the core logs of its compilations and its store."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def logged(logger_name: str, attribute: str) -> Iterator[list[Any]]:
    """A list that gets `attribute` of each record that has it."""
    values: list[Any] = []

    def keep(record: logging.LogRecord) -> bool:
        if hasattr(record, attribute):
            values.append(getattr(record, attribute))
        return record.levelno >= threshold

    logger = logging.getLogger(logger_name)
    level, threshold = logger.level, logger.getEffectiveLevel()
    logger.setLevel(logging.INFO)
    logger.addFilter(keep)
    try:
        yield values
    finally:
        logger.removeFilter(keep)
        logger.setLevel(level)
