"""The peers' memory as tensors, for kernels in Triton."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from weft.torch._groups import backend_of, group_or_default


class PeerTensors(NamedTuple):
    rank: int  # this rank's place among the parts
    parts: list[Tensor]


def peer_tensors(
    shape: Sequence[int],
    *,
    dtype: torch.dtype,
    device: torch.device | str,
    group: dist.ProcessGroup | None = None,
) -> PeerTensors:
    """Allocate a tensor on each rank, and return those of all the ranks that this one can reach. Collective."""
    device = torch.empty(0, device=device).device
    backend = backend_of(group_or_default(group), device)
    rank, parts = backend._allocate_with_peers(math.prod(shape) * dtype.itemsize, device)
    return PeerTensors(rank, [part.view(dtype).view(tuple(shape)) for part in parts])
