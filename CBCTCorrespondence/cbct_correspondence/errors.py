"""The errors that users see. Each message is one line that names the cause."""


class InputError(ValueError):
    """An input cannot be used."""


class NoCommonAnatomyError(InputError):
    """The two scans show nothing that corresponds."""
