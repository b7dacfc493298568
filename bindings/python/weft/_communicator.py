from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from weft import _core
from weft._arrays import Array, Memory, Stream, export
from weft._errors import InvalidArgumentError, OnFailure, hold_streams_for
from weft._moe import Fp8, Layout, Routing, cast_for, empty_beside, options_for
from weft._whereabouts import watch_this_thread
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
_T = TypeVar("_T")


@dataclass(frozen=True)
class Plan:
    algorithm: str
    predicted_us: float


@dataclass(frozen=True)
class Survivors:
    comm: Communicator
    old_ranks: list[int]
    host_calls: int  # collectives on host memory that every survivor had completed
    host_calls_ahead: int  # those that this rank had completed beyond them
    cuda_calls: int  # CUDA collectives, outside graphs, that every survivor is known to have completed


class Request:
    """A call's outcome. Only that of a call with `async_op=True` needs a `wait`."""

    __slots__ = ("_request",)

    def __init__(self, request: _core.Request | None) -> None:
        self._request = request

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._request is None or self._request.done()

    def wait(self) -> None:
        """Block until the call has ended, and raise its failure."""
        if self._request is not None:
            self._request.wait()


class Communicator:
    """The ranks of a job. Creating one is collective; without a launcher it has one rank.

    Arrays are C-contiguous DLPack or buffer objects, and only their size matters, not their shape. A call on
    host memory blocks, unless `async_op` is set. One on CUDA memory is enqueued on `stream`, by default the
    current stream of PyTorch or CuPy. If it fails, the process prints the verdict and ends before that stream
    goes on; with `on_failure="raise"`, synchronise and then `check`.

    An option left out is as its WEFT_* variable says.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        timeout: float | None = None,
        reproducible: bool | None = None,
        max_blocks: int | None = None,
        algorithm: str | None = None,
        on_failure: OnFailure | None = None,
        check_nan: bool | None = None,
    ) -> None:
        hold = hold_streams_for(on_failure)
        self._adopt(
            _interruptibly(
                lambda: _core.init(
                    name, timeout or 0, reproducible, max_blocks or 0, algorithm, hold, check_nan
                )
            )
        )
        watch_this_thread()

    def _adopt(self, handle: _core.Handle) -> Communicator:
        self._handle = handle
        self._place = handle.rank(), handle.size(), handle.local_rank()
        return self

    @property
    def rank(self) -> int:
        return self._place[0]

    @property
    def size(self) -> int:
        return self._place[1]

    @property
    def local_rank(self) -> int:
        """This rank's place among those on its host."""
        return self._place[2]

    def __repr__(self) -> str:
        return f"<weft.Communicator: rank {self.rank} of {self.size}>"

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

    def all_reduce_rms_norm(
        self,
        array: Array,
        residual: Array | None,
        weight: Array,
        out: Array,
        residual_out: Array,
        *,
        eps: float = 1e-6,
        gemma: bool = False,
        out_scales: Array | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Put the ranks' sum plus `residual` in `residual_out`, and the RMSNorm of its rows in `out`.

        With `gemma` the norm multiplies by 1 + weight. With `out_scales`, `out` is FP8.
        """
        arrays, handle = export((array, residual, weight, out, residual_out, out_scales), stream)
        return Request(self._handle.all_reduce_rms_norm(arrays, eps, gemma, handle, async_op))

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
        return Request(self._handle.all_gather_v(source, target, _sizes(counts), handle, async_op))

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
            self._handle.all_to_all_v(source, _sizes(counts), target, _sizes(out_counts), handle, async_op)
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

    def moe_route(
        self,
        expert_ids: Any,
        num_experts: int,
        *,
        layout: Layout = "expert",
        alignment: int = 1,
        capacity: int | None = None,
        expert_capacity: int | None = None,
        max_tokens: int | None = None,
        stream: Stream | None = None,
    ) -> Routing:
        """Give each token its rows at its experts' ranks. `expert_ids` is [tokens, k], and -1 means none."""
        shape = tuple(getattr(expert_ids, "shape", ()))
        options = options_for(
            shape, num_experts, self.size, layout, alignment, capacity, expert_capacity, max_tokens
        )
        local_experts = num_experts // self.size
        routing = Routing(
            options.stated_rows(self.size),
            empty_beside(expert_ids, shape, "int64"),
            empty_beside(expert_ids, (local_experts,), "int32"),
            empty_beside(expert_ids, (local_experts + 1,), "int32"),
            options,
            memoryview(bytearray(8 * (1 + 4 * self.size))).cast("q"),
        )
        exported, (ids,), handle = routing._export((expert_ids,), stream)
        self._handle.moe_route(exported, ids, handle)
        return replace(routing, rows=routing.rows or routing._sizes[0])

    def moe_dispatch(
        self,
        array: Any,
        out: Array,
        routing: Routing,
        *,
        fp8: Fp8 = False,
        scales: Array | None = None,
        out_scales: Array | None = None,
        max_blocks: int | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Copy each token of `array`, [tokens, hidden], to its rows in `out`, [routing.rows, hidden]."""
        exported, arrays, handle = routing._export((array, out, scales, out_scales), stream)
        return Request(
            self._handle.moe_dispatch(
                exported, arrays, _width(array), cast_for(fp8), max_blocks or 0, handle, async_op
            )
        )

    def moe_combine(
        self,
        array: Any,
        out: Array,
        routing: Routing,
        *,
        weights: Array | None = None,
        max_blocks: int | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Give each token of `out` the weighted sum of its rows in the ranks' arrays."""
        exported, arrays, handle = routing._export((array, out, weights), stream)
        return Request(
            self._handle.moe_combine(exported, arrays, _width(array), max_blocks or 0, handle, async_op)
        )

    def plan(self, collective: Collective, array: Array, *, op: Op = "sum") -> Plan:
        """What that call would run, with `array` as its input. Local."""
        (source,), _ = export((array,), None)
        return Plan(*self._handle.plan(_COLLECTIVES[collective], source, _OPS[op]))

    def prepare(self, device: int) -> None:
        """Set up a CUDA device. Collective. The first collective on a CUDA array does so too."""
        self._handle.prepare(device)

    def allocate(self, nbytes: int, *, device: int | None = None) -> Memory:
        """Host or CUDA memory that peers read directly, which saves large calls a copy. Collective."""
        return self._handle.allocate(_sizes([nbytes])[0], device)

    def peer_buffers(self, array: Array) -> tuple[int, list[Memory]]:
        """For memory from `allocate`: this rank's place among those that it can reach, and each one's bytes."""
        (exported,), _ = export((array,), None)
        return self._handle.peer_buffers(exported, array)

    def split(self, color: int | None, key: int = 0, *, name: str | None = None) -> Communicator | None:
        """One communicator for each color, ordered by key and then by rank. Collective. None stays out."""
        if color is not None and color < 0:
            raise InvalidArgumentError(f"the color is {color}, but must be 0 or more, or None")
        handle = self._handle.split(-1 if color is None else color, key, name)
        return None if handle is None else object.__new__(Communicator)._adopt(handle)

    def shrink(self) -> Survivors:
        """Go on without the ranks that are lost. Collective among the others; still close this one."""
        return self._regroup(restores=False)

    def restore(self) -> Survivors:
        """As `shrink`, but `weft run --respawn` replaces the lost ranks, whose `old_ranks` are -1.

        A replacement gets the same communicator as its first `Communicator()`.
        """
        return self._regroup(restores=True)

    def _regroup(self, restores: bool) -> Survivors:
        handle, old_ranks, calls, ahead, cuda_calls = _interruptibly(lambda: self._handle.regroup(restores))
        return Survivors(object.__new__(Communicator)._adopt(handle), old_ranks, calls, ahead, cuda_calls)

    def check(self) -> None:
        """Raise the communicator's first failure, that of a CUDA call included. Does not block."""
        self._handle.check()

    def set_timeout(self, seconds: float | None) -> None:
        """Set the timeout of this rank's later calls. None restores the one that it began with."""
        self._handle.set_timeout(seconds or 0)

    def abort(self) -> None:
        """Fail the communicator and end its pending calls. Any thread may call it."""
        self._handle.abort()

    def close(self) -> None:
        """Wait for this rank's pending calls, and release the communicator."""
        self._handle.close()

    def __enter__(self) -> Communicator:  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and not issubclass(kind, SystemExit):
            self.abort()
        self.close()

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


def is_replacement() -> bool:
    """Whether `weft run --respawn` has started this process in the place of a lost rank."""
    return _core.is_replacement()


def _sizes(counts: Iterable[int]) -> list[int]:
    sizes = [count.__index__() for count in counts]
    if min(sizes, default=0) < 0:
        raise InvalidArgumentError(f"a size cannot be {min(sizes)}")
    return sizes


def _width(array: Any) -> int:
    shape = tuple(getattr(array, "shape", ()))
    if len(shape) != 2:
        raise InvalidArgumentError(f"the array has the shape {shape}, but must have two dimensions")
    return int(shape[1])


def _interruptibly(call: Callable[[], _T]) -> _T:
    """Run a call that no abort can end on a thread of its own, which Ctrl-C leaves behind."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as failure:  # noqa: BLE001
            future.set_exception(failure)

    thread = threading.Thread(target=run, name="weft-start", daemon=True)
    thread.start()
    thread.join()
    return future.result()
