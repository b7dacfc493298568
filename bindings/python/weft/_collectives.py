"""The communicator's collectives, sends and receives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from weft import _core
from weft._arrays import Array, Stream, export
from weft._errors import InvalidArgumentError
from weft._request import Request
from weft._wire import Wire, code_of

# Both in the order of weft.h.
Op: TypeAlias = Literal["sum", "prod", "max", "min", "avg", "band", "bor", "bxor"]
Collective: TypeAlias = Literal[
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "barrier",
    "reduce",
    "gather",
    "scatter",
    "all_to_all",
]


class _Codes(dict[str, int]):
    def __init__(self, names: object) -> None:
        super().__init__((name, code) for code, name in enumerate(get_args(names)))

    def __missing__(self, name: str) -> int:
        raise InvalidArgumentError(f"{name!r} is not one of {', '.join(self)}")


_OPS = _Codes(Op)
_COLLECTIVES = _Codes(Collective)


@dataclass(frozen=True)
class Plan:
    algorithm: str
    predicted_us: float


class Collectives:
    _handle: _core.Handle

    def all_reduce(
        self,
        array: Array,
        out: Array | None = None,
        *,
        op: Op = "sum",
        scale: float | None = None,
        wire: Wire | None = None,
        feedback: Array | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Reduce into every rank's `out`, or in place. In a sum, `scale` first multiplies this rank's values.

        A sum of narrow floats may go to an `out` of float32. Values cross the network in the format `wire`,
        and `feedback`, a float32 array of zeros at first, carries what that rounds away to the next call.
        """
        arrays, handle = export((array, out, feedback), stream)
        return Request(self._handle.reduce(False, arrays, _OPS[op], scale, code_of(wire), handle, async_op))

    def reduce(
        self,
        array: Array,
        out: Array | None = None,
        *,
        root: int,
        op: Op = "sum",
        scale: float | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """As `all_reduce`, but only `root` gets the result."""
        return self._run("reduce", array, out, stream, async_op, op, scale, root)

    def reduce_scatter(
        self,
        array: Array,
        out: Array,
        *,
        op: Op = "sum",
        scale: float | None = None,
        wire: Wire | None = None,
        feedback: Array | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """As `all_reduce`, but rank i gets only the result's part i."""
        arrays, handle = export((array, out, feedback), stream)
        return Request(self._handle.reduce(True, arrays, _OPS[op], scale, code_of(wire), handle, async_op))

    def broadcast(
        self, array: Array, *, root: int, stream: Stream | None = None, async_op: bool = False
    ) -> Request:
        return self._run("broadcast", array, None, stream, async_op, root=root)

    def gather(
        self,
        array: Array,
        out: Array | None = None,
        *,
        root: int,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Join the ranks' arrays in the `out` of `root`."""
        return self._run("gather", array, out, stream, async_op, root=root)

    def scatter(
        self,
        array: Array | None,
        out: Array,
        *,
        root: int,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Give rank i part i of the `array` of `root`."""
        return self._run("scatter", array, out, stream, async_op, root=root)

    def all_gather(
        self,
        array: Array,
        out: Array,
        *,
        counts: Sequence[int] | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Join the ranks' arrays in every `out`. If they differ in size, `counts` has each rank's elements."""
        if counts is None:
            return self._run("all_gather", array, out, stream, async_op)
        (source, target), handle = export((array, out), stream)
        return Request(self._handle.all_gather_v(source, target, sizes_of(counts), handle, async_op))

    def all_to_all(
        self,
        array: Array,
        out: Array,
        *,
        counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Send part i to rank i. Uneven parts need the elements for, and from, each rank."""
        if counts is None and out_counts is None:
            return self._run("all_to_all", array, out, stream, async_op)
        if counts is None or out_counts is None:
            raise InvalidArgumentError("give both counts and out_counts, or neither")
        (source, target), handle = export((array, out), stream)
        return Request(
            self._handle.all_to_all_v(
                source, sizes_of(counts), target, sizes_of(out_counts), handle, async_op
            )
        )

    def barrier(self, *, stream: Stream | None = None, async_op: bool = False) -> Request:
        return self._run("barrier", None, None, stream, async_op)

    def send(
        self, array: Array, peer: int, *, stream: Stream | None = None, async_op: bool = False
    ) -> Request:
        """Sends match receives in order, and one may wait for its receive. On CUDA, `prepare` first."""
        return self.exchange(sends=[(peer, array)], stream=stream, async_op=async_op)

    def recv(
        self, array: Array, peer: int, *, stream: Stream | None = None, async_op: bool = False
    ) -> Request:
        return self.exchange(receives=[(peer, array)], stream=stream, async_op=async_op)

    def exchange(
        self,
        sends: Iterable[tuple[int, Array]] = (),
        receives: Iterable[tuple[int, Array]] = (),
        *,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Send and receive, each a (peer, array), all at once."""
        sends = list(sends)
        transfers = [*sends, *receives]
        arrays, handle = export([array for _, array in transfers], stream)
        pairs = [(peer, array) for (peer, _), array in zip(transfers, arrays, strict=True)]
        return Request(self._handle.exchange(pairs[: len(sends)], pairs[len(sends) :], handle, async_op))

    def plan(self, collective: Collective, array: Array, *, op: Op = "sum") -> Plan:
        """What that call would run, with `array` as its input. Local."""
        (source,), _ = export((array,), None)
        return Plan(*self._handle.plan(_COLLECTIVES[collective], source, _OPS[op]))

    def _run(
        self,
        collective: Collective,
        array: Array | None,
        out: Array | None,
        stream: Stream | None,
        async_op: bool,
        op: Op = "sum",
        scale: float | None = None,
        root: int = 0,
    ) -> Request:
        (source, target), handle = export((array, out), stream)
        return Request(
            self._handle.collective(
                _COLLECTIVES[collective], source, target, _OPS[op], scale, root, handle, async_op
            )
        )


def sizes_of(counts: Iterable[int]) -> list[int]:
    sizes = [count.__index__() for count in counts]
    if min(sizes, default=0) < 0:
        raise InvalidArgumentError(f"a size cannot be {min(sizes)}")
    return sizes
