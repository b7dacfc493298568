from collections.abc import Sequence
from typing import TypeAlias

from weft._arrays import Memory

_Routing: TypeAlias = tuple[Sequence[int], int, Sequence[object], memoryview]

class Request:
    def done(self) -> bool: ...
    def wait(self) -> None: ...

class Handle:
    def rank(self) -> int: ...
    def size(self) -> int: ...
    def local_rank(self) -> int: ...
    def check(self) -> None: ...
    def set_timeout(self, seconds: float, /) -> None: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...
    def prepare(self, device: int, /) -> None: ...
    def split(self, color: int, key: int, name: str | None, /) -> Handle | None: ...
    def regroup(self, restores: bool, /) -> tuple[Handle, list[int], int, int, int]: ...
    def allocate(self, nbytes: int, device: int | None, /) -> Memory: ...
    def plan(self, kind: int, array: object, op: int, /) -> tuple[str, float]: ...
    def collective(
        self,
        kind: int,
        array: object,
        out: object,
        op: int,
        scale: float | None,
        root: int,
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...
    def all_gather_v(
        self, array: object, out: object, counts: Sequence[int], stream: int | None, async_op: bool, /
    ) -> Request | None: ...
    def all_to_all_v(
        self,
        array: object,
        counts: Sequence[int],
        out: object,
        out_counts: Sequence[int],
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...
    def exchange(
        self,
        sends: Sequence[tuple[int, object]],
        receives: Sequence[tuple[int, object]],
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...
    def reduce(
        self,
        scatters: bool,
        arrays: Sequence[object],
        op: int,
        scale: float | None,
        wire: int,
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...
    def all_reduce_rms_norm(
        self, arrays: Sequence[object], eps: float, gemma: bool, stream: int | None, async_op: bool, /
    ) -> Request | None: ...
    def peer_buffers(self, array: object, owner: object, /) -> tuple[int, list[Memory]]: ...
    def moe_route(self, routing: _Routing, expert_ids: object, stream: int | None, /) -> None: ...
    def moe_dispatch(
        self,
        routing: _Routing,
        arrays: Sequence[object],
        hidden: int,
        cast: int,
        max_blocks: int,
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...
    def moe_combine(
        self,
        routing: _Routing,
        arrays: Sequence[object],
        hidden: int,
        max_blocks: int,
        stream: int | None,
        async_op: bool,
        /,
    ) -> Request | None: ...

def init(
    name: str | None,
    timeout: float,
    reproducible: bool | None,
    max_blocks: int,
    algorithm: str | None,
    hold_streams: int,
    check_nan: bool | None,
    /,
) -> Handle: ...
def version() -> str: ...
def is_replacement() -> bool: ...
def set_libraries(paths: Sequence[str], /) -> None: ...
def set_stack(stack: str, /) -> None: ...
