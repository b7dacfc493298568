"""Makes the backend of a process group, and adds to PyTorch what its interface for backends has no place for."""

import functools
import inspect
import os
import re
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as core
from torch.distributed import distributed_c10d as c10d

from weft._whereabouts import LIBRARIES, watch_this_thread
from weft.torch._extension import load

# No group may have Gloo's type for Weft's backend: DDP would cast it to Gloo's class, and crash.
PLUG_IN = dist.ProcessGroup.BackendType.CUSTOM

# The ranks of a restore, on their way through init_process_group.
restored_ranks: list[Any] = []
# The backend that the program has named for the group that is being made.
role = ContextVar("role", default="weft")


def make_backend(group: Any, options: object, name: str | None = None) -> Any:
    prepare_process()
    ranks = None
    if restored_ranks:
        ranks = restored_ranks.pop()
    elif getattr(group, "enable_reconfigure", False):
        ranks = load().Group()
    return load().make_backend(
        group, options, name or with_description(f"process group {group.group_id}"), ranks, role.get()
    )


def describe(store: dist.Store, rank: int, size: int, timeout: timedelta, name: str) -> Any:
    """A group, as PyTorch describes one to a plug-in."""
    described: Any = core._DistributedBackendOptions()
    described.store, described.group_rank, described.group_size = store, rank, size
    described.timeout, described.group_id = timeout, name
    return described


def new_process_group(
    store: dist.Store,
    rank: int,
    size: int,
    *,
    timeout: timedelta = c10d.default_pg_timeout,
    options: core.Backend.Options | None = None,
    name: str = "standalone",
) -> dist.ProcessGroup:
    """A group of its own, which needs no init_process_group. Collective among the ranks that share the store."""
    if not 0 <= rank < size:
        raise ValueError(f"a group of {size} has no rank {rank}")
    backend = make_backend(describe(store, rank, size, timeout, name), options, f"process group {name}")
    group = dist.ProcessGroup(store, rank, size)
    group._set_default_backend(PLUG_IN)
    for device in ("cpu", "cuda"):
        group._register_backend(torch.device(device), PLUG_IN, backend)
    group._set_group_name(c10d.GroupName(name))
    return group


def with_description(name: str, description: str | None = None) -> str:
    """PyTorch tells a backend the group's description only after it is made."""
    description = description or arguments_of("_new_process_group_helper", "split_group").get("group_desc")
    return name if description in (None, "undefined") else f"{name} ({description})"


def arguments_of(*functions: str) -> dict[str, Any]:
    """Those of the innermost of PyTorch's functions with one of these names that is calling."""
    frame = inspect.currentframe()
    while frame is not None and not (frame.f_code.co_name in functions and frame.f_globals is vars(c10d)):
        frame = frame.f_back
    return {} if frame is None else dict(frame.f_locals)


def prepare_process() -> None:
    _extend_pytorch()
    watch_this_thread()


@functools.cache
def _extend_pytorch() -> None:
    load().set_libraries([*LIBRARIES, f"{Path(torch.__file__).parent}/"])
    dist.DistBackendError.culprit = property(_culprit_of)
    _keep_type_of_shrunk_groups()
    entries = os.environ.get("TORCH_FR_BUFFER_SIZE", os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE"))
    if entries != "0" and hasattr(core, "FlightRecorderHook"):  # since PyTorch 2.14
        _attach_flight_recorder_to_new_groups()


def _keep_type_of_shrunk_groups() -> None:
    """PyTorch takes any backend that shrinks for Gloo or NCCL."""
    create = c10d._create_shrunk_process_group

    @functools.wraps(create)
    def create_as_plug_in(backend: Any, *arguments: Any, **options: Any) -> dist.ProcessGroup:
        group: dist.ProcessGroup = create(backend, *arguments, **options)
        if isinstance(backend, load().Backend):
            for device in group._device_types:
                group._register_backend(device, PLUG_IN, backend)
            group._set_default_backend(PLUG_IN)
        return group

    c10d._create_shrunk_process_group = create_as_plug_in


def _culprit_of(error: Exception) -> int | None:
    """The global rank at fault in a failure of Weft, or None."""
    found = re.findall(r"\. The culprit is global rank (\d+)$", str(error), re.MULTILINE)
    return int(found[-1]) if found else None


class _RecordedEntry(tuple[Any, ...]):
    """The recorder keeps its group alive, so it must last just as long as PyTorch's own entry for the group."""

    recorder: object


def rename(group: dist.ProcessGroup, backend: str) -> None:
    """Sets what `get_backend` says of the group, and what its subgroups inherit."""
    old = c10d._world.pg_map[group]
    entry = c10d._world.pg_map[group] = _RecordedEntry((backend, *old[1:]))
    entry.recorder = getattr(old, "recorder", None)


def _attach_flight_recorder_to_new_groups() -> None:
    register = c10d._register_pg_in_world

    @functools.wraps(register)
    def register_and_record(pg: dist.ProcessGroup, *arguments: Any, **options: Any) -> None:
        register(pg, *arguments, **options)
        # Gloo and NCCL record their calls themselves.
        devices = pg._device_types
        if devices and all(isinstance(pg._get_backend(device), load().Backend) for device in devices):
            entry = c10d._world.pg_map[pg] = _RecordedEntry(c10d._world.pg_map[pg])
            entry.recorder = core.FlightRecorderHook.attach(pg)

    c10d._register_pg_in_world = register_and_record
