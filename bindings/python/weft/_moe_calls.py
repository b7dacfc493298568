"""The communicator's calls for expert parallelism. docs/moe.md explains them."""

from dataclasses import replace
from typing import Any

from weft import _core
from weft._arrays import Array, Stream
from weft._errors import InvalidArgumentError
from weft._moe import Fp8, Layout, Routing, cast_for, empty_beside, options_for
from weft._request import Request


class MoeCalls:
    _handle: _core.Handle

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
        ranks = self._handle.size()
        shape = tuple(getattr(expert_ids, "shape", ()))
        options = options_for(
            shape, num_experts, ranks, layout, alignment, capacity, expert_capacity, max_tokens
        )
        local_experts = num_experts // ranks
        routing = Routing(
            options.stated_rows(ranks),
            empty_beside(expert_ids, shape, "int64"),
            empty_beside(expert_ids, (local_experts,), "int32"),
            empty_beside(expert_ids, (local_experts + 1,), "int32"),
            options,
            memoryview(bytearray(8 * (1 + 4 * ranks))).cast("q"),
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


def _width(array: Any) -> int:
    shape = tuple(getattr(array, "shape", ()))
    if len(shape) != 2:
        raise InvalidArgumentError(f"the array has the shape {shape}, but must have two dimensions")
    return int(shape[1])
