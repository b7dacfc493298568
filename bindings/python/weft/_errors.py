import inspect
import re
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

# The C functions that a message's text can name. The pattern leaves a file such as weft_init.py alone.
_PYTHON_CALLS = {
    "weft_init": "Communicator()",
    "weft_prepare": "prepare()",
    "weft_alloc": "allocate()",
    "weft_abort": "abort()",
    "weft_shrink": "shrink()",
    "weft_restore": "restore()",
}
_C_CALLS = re.compile(rf"(?<= )({'|'.join(_PYTHON_CALLS)})(?=[.,:;]?( |$))", re.MULTILINE)


def hold_streams_for(on_failure: OnFailure | None) -> int:
    """The field of weft_options that says the same."""
    codes = {None: 0, "exit": 1, "raise": -1}
    if on_failure not in codes:
        raise InvalidArgumentError(f"on_failure is {on_failure!r}, but must be 'exit' or 'raise'")
    return codes[on_failure]


def from_status(status: int, message: str, culprit: int) -> Error:
    in_python = _C_CALLS.sub(lambda found: _PYTHON_CALLS[found[0]], message)
    error = _CLASSES.get(status, Error)(in_python, culprit if culprit >= 0 else None)
    name_the_call(error)
    return error


def name_the_call(error: Error) -> None:
    """Put the method that the program has called in place of the C function that begins the message.

    The stack tells it: one C function serves several methods, and a `try` in each would slow every call.
    """
    method = None
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        name = frame.f_code.co_name
        if "self" in frame.f_code.co_varnames:
            owner = type(frame.f_locals["self"]).__name__
            method = owner if name == "__init__" else f"{owner}.{name}"
        frame = frame.f_back
    if method is not None:
        error.args = (re.sub(r"^weft_\w+(?=: )", method, str(error)),)
