"""The errors that users see. Each message is one line that names the cause."""


class InputError(ValueError):
    """An input cannot be used."""


class NoCommonAnatomyError(InputError):
    """The two scans show nothing that corresponds."""


def not_an_image(given: object) -> str:
    """The rest of a sentence about what was given in place of an image, such as a path or an array."""
    return f"must be a SimpleITK image, not {type(given).__name__}; SimpleITK.ReadImage gives one from a file"
