"""Collective communication on NumPy, PyTorch and CuPy arrays."""

from weft import _dependencies

try:
    from weft._core import version as _version
except ImportError as _failure:
    raise _dependencies.explain(_failure) from None

from weft._arrays import Array, Memory, Stream
from weft._collectives import Collective, Op, Plan
from weft._command import plan, topology
from weft._communicator import Communicator, Survivors, is_replacement
from weft._errors import (
    AbortedError,
    Error,
    InvalidArgumentError,
    MismatchError,
    NotFiniteError,
    PeerLostError,
    PeerTimeoutError,
    RoutingError,
)
from weft._moe import Routing
from weft._request import Request
from weft._wire import Wire

__version__ = _version()

__all__ = [
    "AbortedError",
    "Array",
    "Collective",
    "Communicator",
    "Error",
    "InvalidArgumentError",
    "Memory",
    "MismatchError",
    "NotFiniteError",
    "Op",
    "PeerLostError",
    "PeerTimeoutError",
    "Plan",
    "Request",
    "Routing",
    "RoutingError",
    "Stream",
    "Survivors",
    "Wire",
    "is_replacement",
    "plan",
    "topology",
]
