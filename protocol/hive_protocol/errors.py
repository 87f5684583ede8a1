"""Their fault and ours are different errors."""


class ProtocolError(Exception):
    """The base of everything that this package raises on purpose."""


class MalformedError(ProtocolError):
    """Bytes from elsewhere break the format. Whoever sent them is not worth listening to."""


class InvalidEventError(ProtocolError):
    """An event made on this device breaks its own shape or a limit, and was not appended."""


class CommitFullError(ProtocolError):
    """These events would fit in a commit, but not in the one being drafted."""
