"""Sums with a wider output or a wire format."""

import torch.distributed as dist
from torch import Tensor

from weft._wire import Wire, code_of
from weft.torch._groups import backend_of, group_or_default


def all_reduce(
    tensor: Tensor,
    op: dist.ReduceOp | dist.ReduceOp.RedOpType = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
    *,
    out: Tensor | None = None,
    wire: Wire | None = None,
    feedback: Tensor | None = None,
) -> dist.Work | None:
    """As `dist.all_reduce`. `out` may be float32, and `feedback` keeps what the wire format rounds away."""
    return _reduce(tensor if out is None else out, tensor, op, group, async_op, False, wire, feedback)


def reduce_scatter(
    out: Tensor,
    tensor: Tensor,
    op: dist.ReduceOp | dist.ReduceOp.RedOpType = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
    *,
    wire: Wire | None = None,
    feedback: Tensor | None = None,
) -> dist.Work | None:
    """As `dist.reduce_scatter_tensor`, with the options of `all_reduce`."""
    return _reduce(out, tensor, op, group, async_op, True, wire, feedback)


def _reduce(
    out: Tensor,
    tensor: Tensor,
    op: dist.ReduceOp | dist.ReduceOp.RedOpType,
    group: dist.ProcessGroup | None,
    async_op: bool,
    scatters: bool,
    wire: Wire | None,
    feedback: Tensor | None,
) -> dist.Work | None:
    group = group_or_default(group)
    work: dist.Work = backend_of(group, tensor.device)._reduce(
        async_op, group.size() if scatters else 1, out, tensor, op, scatters, code_of(wire), feedback
    )
    return work if async_op else None
