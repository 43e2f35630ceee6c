"""The package's own exception."""


class DamagedFileError(ValueError):
    """A file does not hold what it should. The message names the file and the cause."""
