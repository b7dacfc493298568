"""The calls of weft/moe.h as PyTorch's operators, with their gradients. torch.compile keeps them whole."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.distributed_c10d import _resolve_process_group

from weft._moe import LAYOUTS, VALUES_OF_A_SCALE, Options
from weft.torch._groups import backend_of

# An operator returns only tensors. So one that is given a ticket, and not 0, leaves its work here.
pending: dict[int, list[dist.Work]] = {}


def _issue(method: str, group: str, device: torch.device, ticket: int, *arguments: object) -> None:
    work = getattr(backend_of(group, device), method)(ticket != 0, *arguments)
    if ticket != 0:
        pending[ticket].append(work)


def _empty_routing(ids: Tensor, ranks: int, options: Options) -> list[Tensor]:
    bins = options.experts // ranks + 1
    # A tensor on the CPU would keep torch.compile from using CUDA graphs.
    sizes_device = ids.device if options.stated_rows(ranks) else "cpu"
    return [
        ids.new_empty(ids.shape, dtype=torch.int64),
        ids.new_empty(bins - 1, dtype=torch.int32),
        ids.new_empty(bins, dtype=torch.int32),
        ids.new_empty((ranks, bins), dtype=torch.int32),
        torch.empty(1 + 4 * ranks, dtype=torch.int64, device=sizes_device),
    ]


@torch.library.custom_op("weft::moe_route", mutates_args=())
def route(
    ids: Tensor, group: str, ranks: int, options: Sequence[int], max_blocks: int, ticket: int
) -> list[Tensor]:
    """The arrays of weft_moe_routing, and then an empty tensor whose length is the number of rows."""
    routing = _empty_routing(ids, ranks, Options(*options))
    rows = Options(*options).stated_rows(ranks)
    _issue("_moe_route", group, ids.device, ticket if rows else 0, options, routing, ids, max_blocks)
    return [*routing, ids.new_empty((rows or int(routing[-1][0]), 0))]


@route.register_fake
def _(ids: Tensor, group: str, ranks: int, options: Sequence[int], *_: int) -> list[Tensor]:
    rows = Options(*options).stated_rows(ranks) or torch.library.get_ctx().new_dynamic_size()
    return [*_empty_routing(ids, ranks, Options(*options)), ids.new_empty((rows, 0))]


def _empty_rows(tokens: Sequence[Tensor], routing: Sequence[Tensor], cast: int) -> list[Tensor]:
    count, hidden = routing[-1].shape[0], tokens[0].shape[1]
    rows = [field.new_empty((count, field.shape[1])) for field in tokens[1 if cast else 0 :]]
    if not cast:
        return rows
    values = tokens[0].new_empty((count, hidden), dtype=torch.float8_e4m3fn)
    return [values, values.new_empty((count, -(-hidden // VALUES_OF_A_SCALE)), dtype=torch.float32), *rows]


@torch.library.custom_op("weft::moe_dispatch", mutates_args=())
def dispatch(
    tokens: list[Tensor],
    routing: list[Tensor],
    group: str,
    options: Sequence[int],
    cast: int,
    max_blocks: int,
    ticket: int,
) -> list[Tensor]:
    """Each list has the values, their scales if they are 8-bit floats, and the extras."""
    rows = _empty_rows(tokens, routing, cast)
    _issue(
        "_moe_dispatch",
        group,
        tokens[0].device,
        ticket,
        options,
        routing[:-1],
        tokens,
        rows,
        cast,
        max_blocks,
    )
    return rows


@dispatch.register_fake
def _(
    tokens: list[Tensor], routing: list[Tensor], group: str, options: Sequence[int], cast: int, *_: int
) -> list[Tensor]:
    return _empty_rows(tokens, routing, cast)


@torch.library.custom_op("weft::moe_combine", mutates_args=())
def combine(
    rows: Tensor,
    weights: Tensor | None,
    routing: list[Tensor],
    group: str,
    options: Sequence[int],
    max_blocks: int,
    ticket: int,
) -> Tensor:
    tokens = rows.new_empty((routing[0].shape[0], rows.shape[1]))
    _issue(
        "_moe_combine", group, rows.device, ticket, options, routing[:-1], rows, weights, tokens, max_blocks
    )
    return tokens


@combine.register_fake
def _(rows: Tensor, weights: Tensor | None, routing: list[Tensor], *_: object) -> Tensor:
    return rows.new_empty((routing[0].shape[0], rows.shape[1]))


def _is_by_rank(ctx: Any) -> bool:
    return Options(*ctx.options).layout == LAYOUTS["rank"]


def _sum_of_rows(ctx: Any, routing: list[Tensor], rows: Tensor) -> Tensor:
    """A token that names an expert twice has one row there, which must count once."""
    places = routing[0]
    once = None if _is_by_rank(ctx) else (~(places[:, :, None] == places[:, None, :]).tril(-1).any(2)).float()
    sums: Tensor = combine(rows, once, routing, ctx.group, ctx.options, ctx.max_blocks, 0)
    return sums


def _save_for_dispatch(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tokens, routing, ctx.group, ctx.options, _, ctx.max_blocks, _ = inputs
    ctx.save_for_backward(*routing)
    # The rows end with the same fields as the tokens.
    ctx.wanted = [field.requires_grad for field in tokens]
    sources = [False] * (len(output) - len(tokens)) + ctx.wanted
    ctx.mark_non_differentiable(*(rows for rows, wanted in zip(output, sources, strict=True) if not wanted))


def _gradient_of_dispatch(ctx: Any, gradients: list[Tensor]) -> tuple[object, ...]:
    routing = list(ctx.saved_tensors)
    fields = zip(gradients[-len(ctx.wanted) :], ctx.wanted, strict=True)
    sums = [_sum_of_rows(ctx, routing, rows) if wanted else None for rows, wanted in fields]
    return sums, [None] * len(routing), None, None, None, None, None


def _save_for_combine(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, weights, routing, ctx.group, ctx.options, ctx.max_blocks, _ = inputs
    ctx.save_for_backward(rows if weights is not None and weights.requires_grad else None, weights, *routing)


def _gradient_of_combine(ctx: Any, gradient: Tensor) -> tuple[object, ...]:
    """A weight's gradient is made where its row is, so that only one number travels back."""
    rows, weights, *routing = ctx.saved_tensors
    places = routing[0]
    rest = [None] * len(routing), None, None, None, None
    if _is_by_rank(ctx):
        return dispatch([gradient], routing, ctx.group, ctx.options, 0, ctx.max_blocks, 0)[0], None, *rest
    fields = [gradient, places, torch.ones_like(places, dtype=torch.float32) if weights is None else weights]
    spread, row_places, row_weights = dispatch(fields, routing, ctx.group, ctx.options, 0, ctx.max_blocks, 0)
    rank = _resolve_process_group(ctx.group).rank()
    is_own = row_places == torch.arange(spread.shape[0], device=places.device)[:, None] + (rank << 32)
    of_rows = (spread * row_weights.where(is_own, 0).sum(1, keepdim=True)).to(spread.dtype)
    if rows is None:
        return of_rows, None, *rest
    products = (spread.float() * rows).sum(1, keepdim=True)
    return of_rows, _sum_of_rows(ctx, routing, products.where(is_own, 0)), *rest


dispatch.register_autograd(_gradient_of_dispatch, setup_context=_save_for_dispatch)
combine.register_autograd(_gradient_of_combine, setup_context=_save_for_combine)
