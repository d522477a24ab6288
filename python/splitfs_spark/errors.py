"""The package's one exception."""


class SplitfsError(Exception):
    """The binary failed, an option is wrong, or a value does not fit its column."""
