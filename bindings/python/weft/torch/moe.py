"""Expert parallelism on CPU and CUDA tensors, with autograd and torch.compile. See docs/moe.md."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypedDict, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from typing_extensions import Unpack

from weft._errors import InvalidArgumentError
from weft._moe import LAYOUTS, VALUES_OF_A_SCALE, Fp8, Layout, Options, cast_for, options_for
from weft.torch import _moe_ops as ops
from weft.torch._groups import group_or_default

__all__ = ["Handle", "Pending", "combine", "dispatch", "start_combine", "start_dispatch"]

_T = TypeVar("_T")
_SUMMED = (torch.bfloat16, torch.float16, torch.float32)
_tickets = itertools.count(1)


@dataclass(frozen=True)
class _Routing:
    tensors: list[Tensor]  # as the operator gives them
    group: str
    rank: int
    options: list[int]

    @property
    def is_by_rank(self) -> bool:
        return Options(*self.options).layout == LAYOUTS["rank"]

    def send(
        self, fields: Sequence[Tensor], cast: int = 0, max_blocks: int = 0, ticket: int = 0
    ) -> list[Tensor]:
        rows: list[Tensor] = ops.dispatch(
            list(fields), self.tensors, self.group, self.options, cast, max_blocks, ticket
        )
        return rows


@dataclass(frozen=True)
class Handle:
    """What `combine` needs, and what has come with the rows. Later dispatches leave it as it is."""

    offsets: Tensor  # each local expert's first row, and then the end of the rows
    scales: Tensor | None  # of 8-bit rows
    # These two are for the layout by rank. An expert of another rank has the id -1 and the weight 0.
    expert_ids: Tensor | None  # counted from this rank's first
    weights: Tensor | None
    _routing: _Routing


class _DispatchOptions(TypedDict, total=False):
    layout: Layout
    weights: Tensor | None
    alignment: int
    capacity: int | None
    expert_capacity: int | None
    max_tokens: int | None
    fp8: Fp8
    scales: Tensor | None
    max_blocks: int | None


class Pending(Generic[_T]):
    """A call that is under way. Its inputs must stay as they are until `wait`."""

    def __init__(self, start: Callable[[int], Callable[[], _T]]) -> None:
        self._works: list[dist.Work] = []
        # The compiler knows nothing of work that outlasts its operator.
        if torch.compiler.is_compiling():
            self._finish = start(0)
            return
        ticket = next(_tickets)
        ops.pending[ticket] = self._works
        try:
            self._finish = start(ticket)
        finally:
            del ops.pending[ticket]

    def wait(self) -> _T:
        """Give the results. On CUDA it is the current stream that waits, and not the CPU."""
        for work in self._works:
            work.wait()
        return self._finish()


def _expect_shape(name: str, tensor: Tensor, rows: int, columns: int | None = None) -> None:
    if tensor.dim() != 2 or (columns is not None and tensor.shape[1] != columns):
        raise InvalidArgumentError(
            f"{name} has the shape {list(tensor.shape)}, but must be [{rows}, {columns or 'hidden'}]"
        )
    if torch.compiler.is_compiling():  # where the number of rows may be unknown
        torch._check(tensor.shape[0] == rows)
    elif tensor.shape[0] != rows:
        raise InvalidArgumentError(f"{name} has {tensor.shape[0]} rows, but must have {rows}")


def _route(
    expert_ids: Tensor,
    num_experts: int,
    group: dist.ProcessGroup | None,
    ticket: int = 0,
    *,
    layout: Layout = "expert",
    alignment: int = 1,
    capacity: int | None = None,
    expert_capacity: int | None = None,
    max_tokens: int | None = None,
    max_blocks: int = 0,
) -> _Routing:
    ranks, rank = dist.get_world_size(group), dist.get_rank(group)
    options = list(
        options_for(
            tuple(expert_ids.shape),
            num_experts,
            ranks,
            layout,
            alignment,
            capacity,
            expert_capacity,
            max_tokens,
        )
    )
    group = group_or_default(group)
    return _Routing(
        ops.route(expert_ids, group.group_name, ranks, options, max_blocks, ticket),
        group.group_name,
        rank,
        options,
    )


def _values_and_scales(x: Tensor, scales: Tensor | None, cast: int, tokens: int) -> list[Tensor]:
    _expect_shape("x", x, tokens)
    is_fp8 = x.dtype in (torch.float8_e4m3fn, torch.float8_e5m2)
    if is_fp8 != (scales is not None):
        raise InvalidArgumentError("8-bit floats need their scales, and no other type has any")
    if cast and x.dtype not in _SUMMED:
        raise InvalidArgumentError(f"fp8 casts bfloat16, float16 or float32, and not {x.dtype}")
    if x.requires_grad and torch.is_grad_enabled() and (cast or x.dtype not in _SUMMED):
        raise InvalidArgumentError(
            "only rows of bfloat16, float16 or float32 have a gradient. For others, detach x, and in your own "
            "backward pass give the rows' gradient to combine"
        )
    if scales is None:
        return [x]
    _expect_shape("scales", scales, tokens, -(-x.shape[1] // VALUES_OF_A_SCALE))
    return [x, scales.detach().float()]


def _dispatch(
    ticket: int,
    x: Tensor,
    expert_ids: Tensor | Handle,
    num_experts: int | None = None,
    group: dist.ProcessGroup | None = None,
    *,
    layout: Layout = "expert",
    weights: Tensor | None = None,
    alignment: int = 1,
    capacity: int | None = None,
    expert_capacity: int | None = None,
    max_tokens: int | None = None,
    fp8: Fp8 = False,
    scales: Tensor | None = None,
    max_blocks: int | None = None,
    before_sending: Callable[[Tensor], None] | None = None,  # is given the counts
) -> Callable[[], tuple[Tensor, Tensor, Handle]]:
    cast = cast_for(fp8)
    ids = expert_ids._routing.tensors[0] if isinstance(expert_ids, Handle) else expert_ids
    _expect_shape("expert_ids", ids, x.shape[0])
    fields = _values_and_scales(x, scales, cast, ids.shape[0])
    has_ids = layout == "rank" and not isinstance(expert_ids, Handle)
    if has_ids:
        fields.append(ids)
    if weights is not None:
        if not has_ids:
            raise InvalidArgumentError(
                "only the layout by rank dispatches weights; otherwise combine takes them"
            )
        _expect_shape("weights", weights, *ids.shape)
        fields.append(weights.float())

    if isinstance(expert_ids, Handle):
        routing = expert_ids._routing
    elif num_experts is None:
        raise InvalidArgumentError("num_experts is needed with expert_ids")
    else:
        routing = _route(
            ids,
            num_experts,
            group,
            ticket,
            layout=layout,
            alignment=alignment,
            capacity=capacity,
            expert_capacity=expert_capacity,
            max_tokens=max_tokens,
            max_blocks=max_blocks or 0,
        )
    if before_sending is not None:
        before_sending(routing.tensors[1])
    rows, *others = routing.send(fields, cast, max_blocks or 0, ticket)
    counts, offsets = routing.tensors[1:3]
    row_scales = others.pop(0) if cast or scales is not None else None

    def finish() -> tuple[Tensor, Tensor, Handle]:
        if not has_ids:
            return rows, counts, Handle(offsets, row_scales, None, None, routing)
        local_ids = others[0] - routing.rank * counts.shape[0]
        is_here = (local_ids >= 0) & (local_ids < counts.shape[0])
        if capacity is not None:
            is_here &= torch.arange(capacity, device=rows.device)[:, None] < offsets[-1]
        row_weights = None if weights is None else others[1].where(is_here, 0)
        return rows, counts, Handle(offsets, row_scales, local_ids.where(is_here, -1), row_weights, routing)

    return finish


def _combine(
    ticket: int, expert_outputs: Tensor, weights: Tensor | None, handle: Handle, max_blocks: int | None
) -> Callable[[], Tensor]:
    routing = handle._routing
    _expect_shape("expert_outputs", expert_outputs, routing.tensors[-1].shape[0])
    if expert_outputs.dtype not in _SUMMED:
        raise InvalidArgumentError(
            f"combine takes bfloat16, float16 or float32, and not {expert_outputs.dtype}"
        )
    if weights is not None:
        if routing.is_by_rank:
            raise InvalidArgumentError(
                "in the layout by rank, apply handle.weights yourself, and give combine None"
            )
        _expect_shape("weights", weights, *routing.tensors[0].shape)
        weights = weights.float()
    sums: Tensor = ops.combine(
        expert_outputs,
        weights,
        routing.tensors,
        routing.group,
        routing.options,
        max_blocks or 0,
        ticket,
    )
    return lambda: sums


def dispatch(
    x: Tensor,
    expert_ids: Tensor | Handle,
    num_experts: int | None = None,
    group: dist.ProcessGroup | None = None,
    **options: Unpack[_DispatchOptions],
) -> tuple[Tensor, Tensor, Handle]:
    """Send each token of `x` to its experts. Return this rank's rows, each local expert's count, and a handle.

    `expert_ids` is [tokens, k], and -1 means none. An earlier handle in its place repeats that routing. The options
    are layout, weights, alignment, capacity, expert_capacity, max_tokens, fp8, scales and max_blocks.
    """
    return _dispatch(0, x, expert_ids, num_experts, group, **options)()


def start_dispatch(
    x: Tensor,
    expert_ids: Tensor | Handle,
    num_experts: int | None = None,
    group: dist.ProcessGroup | None = None,
    **options: Unpack[_DispatchOptions],
) -> Pending[tuple[Tensor, Tensor, Handle]]:
    """Start to send, beside what follows. Without a capacity, it first waits for the other ranks' counts."""
    return Pending(lambda ticket: _dispatch(ticket, x, expert_ids, num_experts, group, **options))


def combine(
    expert_outputs: Tensor, weights: Tensor | None, handle: Handle, *, max_blocks: int | None = None
) -> Tensor:
    """Give each token the weighted sum of its rows, in float32 and in a fixed order, rounded once."""
    return _combine(0, expert_outputs, weights, handle, max_blocks)()


def start_combine(
    expert_outputs: Tensor, weights: Tensor | None, handle: Handle, *, max_blocks: int | None = None
) -> Pending[Tensor]:
    """Start to send the rows back, beside what follows."""
    return Pending(lambda ticket: _combine(ticket, expert_outputs, weights, handle, max_blocks))
