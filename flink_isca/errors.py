"""Every failure that a user can cause or cure, under one root."""


class IscaError(Exception):
    """The message says what was expected, what came and what to do."""


class SettingsError(IscaError, ValueError):
    """A setting is unknown, out of range, or at odds with another."""


class InputError(IscaError, ValueError):
    """Data cannot be used as it was given."""


class InputTypeError(InputError, TypeError):
    """Data is of a type that cannot be used."""


class MissingOutputError(InputError):
    """A place lacks the output that was asked for, or does not exist."""


class NotFittedError(IscaError, ValueError, AttributeError):
    """A model was asked about clusters before it had any."""


class StateError(IscaError, ValueError):
    """Stored bytes are damaged, of a newer format, or do not fit the settings."""


class SetupError(IscaError):
    """Something that the work needs is missing or out of reach: Java, a broker, an extra."""
