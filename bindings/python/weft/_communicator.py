"""A communicator's life: its start, its memory, its parts and its end. Its base classes have the calls."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from weft import _core
from weft._arrays import Array, Memory, export
from weft._collectives import Collectives, sizes_of
from weft._errors import Error, InvalidArgumentError, OnFailure, hold_streams_for, name_the_call
from weft._fused import FusedCalls
from weft._moe_calls import MoeCalls
from weft._whereabouts import watch_this_thread

_T = TypeVar("_T")


@dataclass(frozen=True)
class Survivors:
    comm: Communicator
    old_ranks: list[int]
    host_calls: int  # collectives on host memory that every survivor had completed
    host_calls_ahead: int  # those that this rank had completed beyond them
    cuda_calls: int  # CUDA collectives, outside graphs, that every survivor is known to have completed


class Communicator(Collectives, FusedCalls, MoeCalls):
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

    def prepare(self, device: int) -> None:
        """Set up a CUDA device. Collective. The first collective on a CUDA array does so too."""
        self._handle.prepare(device)

    def allocate(self, nbytes: int, *, device: int | None = None) -> Memory:
        """Host or CUDA memory that peers read directly, which saves large calls a copy. Collective."""
        return self._handle.allocate(sizes_of([nbytes])[0], device)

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


def is_replacement() -> bool:
    """Whether `weft run --respawn` has started this process in the place of a lost rank."""
    return _core.is_replacement()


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
    if isinstance(failure := future.exception(), Error):
        name_the_call(failure)  # which is on this thread's stack
    return future.result()
