"""Makes DDP and FSDP2 send their gradients in a wire format."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.nn.parallel import DistributedDataParallel

from weft._wire import Wire, code_of
from weft.torch._reductions import all_reduce, reduce_scatter

__all__ = ["HookState", "compress", "ddp_hook", "sum_in_float32"]


class _Feedback:
    """The errors of one buffer. They are dropped when it comes to hold other gradients."""

    def __init__(self) -> None:
        self._contents: Hashable = None
        self._errors = torch.empty(0)

    def of(self, gradients: Tensor, contents: Hashable) -> Tensor:
        if contents != self._contents:
            self._contents, self._errors = contents, torch.zeros_like(gradients, dtype=torch.float32)
        return self._errors


@dataclass
class HookState:
    """For `model.register_comm_hook(HookState("int8"), ddp_hook)`. Each model needs its own."""

    wire: Wire
    group: dist.ProcessGroup | None = None
    error_feedback: bool = False
    _buckets: dict[int, _Feedback] = field(default_factory=dict, init=False, repr=False)


def ddp_hook(state: HookState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    gradients, errors = bucket.buffer(), None
    if state.error_feedback:
        # DDP sorts its buckets anew after the first step.
        contents = tuple(map(id, bucket.parameters()))
        errors = state._buckets.setdefault(bucket.index(), _Feedback()).of(gradients, contents)
    work = all_reduce(gradients, dist.ReduceOp.AVG, state.group, True, wire=state.wire, feedback=errors)
    assert work is not None
    future: torch.futures.Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    return future


class _ReduceScatter:
    """What FSDP2 takes in place of its own, for one module."""

    def __init__(self, wire: Wire | None, error_feedback: bool) -> None:
        self._wire = wire
        self._has_input = False
        self._feedback = _Feedback() if error_feedback else None

    def allocate(self, size: Sequence[int], *, dtype: torch.dtype, device: torch.device) -> Tensor:
        """FSDP2 asks for the input and then for the output, which it casts to the parameters' type if it must."""
        is_output, self._has_input = self._has_input, not self._has_input
        return torch.empty(
            *size, dtype=torch.promote_types(dtype, torch.float32) if is_output else dtype, device=device
        )

    def __call__(
        self,
        output_tensor: Tensor,
        input_tensor: Tensor,
        group: dist.ProcessGroup,
        op: Any,
        async_op: bool = False,
    ) -> dist.Work | None:
        errors = self._feedback.of(input_tensor, input_tensor.numel()) if self._feedback else None
        return reduce_scatter(
            output_tensor, input_tensor, op, group, async_op, wire=self._wire, feedback=errors
        )


def compress(model: nn.Module, wire: Wire, *, error_feedback: bool = False) -> None:
    """Apply a wire format to a model that DDP has wrapped, or that `fully_shard` has sharded."""
    code_of(wire)
    if isinstance(model, DistributedDataParallel):
        model.register_comm_hook(HookState(wire, model.process_group, error_feedback), ddp_hook)
        return
    _replace_reduce_scatters(model, wire, error_feedback)


def sum_in_float32(model: nn.Module) -> None:
    """Let FSDP2 send 16-bit gradients as they are, and never round their sums to that type."""
    _replace_reduce_scatters(model, None, False)


def _replace_reduce_scatters(model: nn.Module, wire: Wire | None, error_feedback: bool) -> None:
    sharded: list[Any] = [module for module in model.modules() if isinstance(module, FSDPModule)]
    if not sharded:
        raise ValueError("no module of this model has been sharded by fully_shard")
    for module in sharded:
        module.set_custom_reduce_scatter(_ReduceScatter(wire, error_feedback))
