class Error(RuntimeError):
    """A failure in Weft. `culprit` is the rank at fault, in the communicator's numbering, or None."""

    def __init__(self, message: str, culprit: int | None = None) -> None:
        super().__init__(message)
        self.culprit = culprit


class InvalidArgumentError(Error, ValueError):
    """Nothing was sent, and the communicator is still usable."""


class MismatchError(Error):
    """The ranks made different calls."""


class PeerTimeoutError(Error):
    """A rank did not make its call in time."""


class PeerLostError(Error):
    """Another rank has died, has aborted, has left, or cannot be reached."""


class AbortedError(Error):
    """This rank has aborted the communicator, or has closed it with the receive pending."""


# By weft_status.
_CLASSES = {1: InvalidArgumentError, 5: MismatchError, 6: PeerTimeoutError, 7: PeerLostError, 8: AbortedError}


def from_status(status: int, message: str, culprit: int) -> Error:
    return _CLASSES.get(status, Error)(message, culprit if culprit >= 0 else None)
