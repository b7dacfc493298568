"""An all-reduce, a residual and an RMSNorm as one operator, with its gradients. torch.compile keeps it whole."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from weft._moe import VALUES_OF_A_SCALE
from weft.torch._groups import backend_of, group_or_default


def all_reduce_rms_norm(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    eps: float = 1e-6,
    group: dist.ProcessGroup | None = None,
    *,
    gemma: bool = False,
    fp8: bool = False,
) -> tuple[Tensor, ...]:
    """Add the ranks' `x` to the residual, and return that sum's RMSNorm and the sum.

    With `gemma` the norm multiplies by 1 + weight. With `fp8` it is float8_e4m3fn, and its scales come third.
    As in tensor parallelism, the ranks go on alike, so the gradient of each one's `x` is that of the sum.
    """
    if x.dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"x holds {x.dtype}, but must hold bfloat16, float16 or float32")
    if x.dim() == 0 or x.shape[-1] == 0:
        raise ValueError(f"x has the shape {tuple(x.shape)}, but must have rows with values")
    for name, tensor, shape in (("residual", residual, x.shape), ("weight", weight, x.shape[-1:])):
        if tensor is not None and tensor.dtype != x.dtype:
            raise TypeError(f"{name} holds {tensor.dtype}, but x holds {x.dtype}")
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, but must have {tuple(shape)}")
    if (
        fp8
        and torch.is_grad_enabled()
        and any(t is not None and t.requires_grad for t in (x, residual, weight))
    ):
        raise ValueError("an 8-bit output has no gradient; detach the inputs, or leave out fp8")
    return tuple(_fused(x, residual, weight, eps, gemma, fp8, group_or_default(group).group_name))


def _empty_outputs(x: Tensor, fp8: bool) -> list[Tensor]:
    if not fp8:
        return [x.new_empty(x.shape), x.new_empty(x.shape)]
    scales = x.new_empty((*x.shape[:-1], -(-x.shape[-1] // VALUES_OF_A_SCALE)), dtype=torch.float32)
    return [x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(x.shape), scales]


@torch.library.custom_op("weft::all_reduce_rms_norm", mutates_args=())
def _fused(
    x: Tensor, residual: Tensor | None, weight: Tensor, eps: float, gemma: bool, fp8: bool, group: str
) -> list[Tensor]:
    outputs = _empty_outputs(x, fp8)
    backend_of(group, x.device)._all_reduce_rms_norm(False, outputs, x, residual, weight, eps, gemma)
    return outputs


@_fused.register_fake
def _(
    x: Tensor, residual: Tensor | None, weight: Tensor, eps: float, gemma: bool, fp8: bool, group: str
) -> list[Tensor]:
    return _empty_outputs(x, fp8)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    _, residual, weight, ctx.eps, ctx.gemma, _, _ = inputs
    ctx.has_residual = residual is not None
    ctx.save_for_backward(output[1], weight)


def _gradients(ctx: Any, grads: list[Tensor]) -> tuple[Tensor | None, ...]:
    total, weight = ctx.saved_tensors
    wide, of_normed = total.float(), grads[0].float()
    inverse = torch.rsqrt(wide.square().mean(-1, keepdim=True) + ctx.eps)
    unit = wide * inverse
    of_unit = of_normed * (weight.float() + 1 if ctx.gemma else weight.float())
    of_total = (inverse * (of_unit - unit * (of_unit * unit).mean(-1, keepdim=True)) + grads[1]).to(
        total.dtype
    )
    of_weight = (of_normed * unit).reshape(-1, weight.shape[0]).sum(0).to(weight.dtype)
    return of_total, of_total if ctx.has_residual else None, of_weight, None, None, None, None


_fused.register_autograd(_gradients, setup_context=_keep)
