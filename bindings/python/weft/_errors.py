from typing import Literal, TypeAlias

OnFailure: TypeAlias = Literal["exit", "raise"]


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


class RoutingError(Error):
    """An expert's id is out of range, or its rows do not fit."""


class NotFiniteError(Error):
    """With `check_nan`, the culprit's input to a reduction held a NaN or an infinity."""


# By weft_status.
_CLASSES = {
    1: InvalidArgumentError,
    5: MismatchError,
    6: PeerTimeoutError,
    7: PeerLostError,
    8: AbortedError,
    11: RoutingError,
    12: NotFiniteError,
}


def hold_streams_for(on_failure: OnFailure | None) -> int:
    """The field of weft_options that says the same."""
    codes = {None: 0, "exit": 1, "raise": -1}
    if on_failure not in codes:
        raise InvalidArgumentError(f"on_failure is {on_failure!r}, but must be 'exit' or 'raise'")
    return codes[on_failure]


def from_status(status: int, message: str, culprit: int) -> Error:
    return _CLASSES.get(status, Error)(message, culprit if culprit >= 0 else None)
