"""The `[file]` settings."""

from flink_isca.declare import Section


class FileSettings(Section, frozen=True):
    """How a file of events is read."""
