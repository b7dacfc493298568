"""Finds Weft's backend in a process group."""

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import GroupName, _get_default_group, _resolve_process_group

from weft.torch._extension import load


def group_or_default(group: dist.ProcessGroup | None) -> dist.ProcessGroup:
    return _get_default_group() if group is None else group


def backend_of(group: dist.ProcessGroup | str, device: torch.device) -> Any:
    """An operator can only be given the group's name."""
    found = _resolve_process_group(GroupName(group)) if isinstance(group, str) else group
    backend = found._get_backend(device)
    if not isinstance(backend, load().Backend):
        raise ValueError('this group\'s backend is not Weft; make one with dist.new_group(backend="weft")')  # noqa: TRY004
    return backend
