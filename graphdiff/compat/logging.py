"""Messages to standard error: `tf.logging`, over Python's logger named `tensorflow`."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARN

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN", "debug", "error", "fatal", "get_logger", "get_verbosity"]
__all__ += ["info", "log", "set_verbosity", "warn", "warning"]

_logger = logging.getLogger("tensorflow")
if not logging.getLogger().handlers:
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    _logger.addHandler(_handler)

debug, info, error, fatal, log = _logger.debug, _logger.info, _logger.error, _logger.critical, _logger.log
warn = warning = _logger.warning
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel


def get_logger() -> logging.Logger:
    """The logger behind `tf.logging`."""
    return _logger
