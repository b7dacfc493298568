"""Serves the groups that a program asks of Gloo or NCCL, as WEFT_TORCH_REPLACE says.

PyTorch makes such a group as one of Weft's, and then lists it under the name that the program gave. So
frameworks, which test `get_backend()` for "gloo" or "nccl", take the same paths as without Weft.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from _weft_autoload import REPLACE_VARIABLE
from weft.torch import _backend


def replaced_names() -> set[str]:
    """The library reads the variable in the same way."""
    given = os.environ.get(REPLACE_VARIABLE, "").strip()
    names = set(given.lower().replace(",", " ").split())
    if given and not (names and names <= {"gloo", "nccl"}):
        raise ValueError(f"{REPLACE_VARIABLE} is '{given}', but must be gloo, nccl or gloo,nccl")
    return names


def served_devices(backend: str) -> dict[str, str]:
    """For each device that is Weft's in such a group, the backend that the program has named."""
    names = replaced_names() | {"weft"}
    asked = c10d.BackendConfig(backend).get_device_backend_map()
    # A program may try NCCL, and turn to Gloo when PyTorch refuses.
    if asked == {"cuda": "nccl"} and not (torch.version.cuda and torch.cuda.is_available()):
        return {}
    return {device: asked[device] for device in ("cpu", "cuda") if asked.get(device) in names}


def new_group(make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """`make` is PyTorch's _new_process_group_helper."""
    given = inspect.signature(make).bind(*arguments, **options).arguments
    name = given["backend"]
    served = served_devices(name)
    if set(served.values()) <= {"weft"}:
        return make(**given)
    if (dist.get_rank() if dist.is_initialized() else given["group_rank"]) == 0:
        _announce()
    _keep_names_of_groups()

    asked = c10d.BackendConfig(name)
    devices = asked.get_device_backend_map() | dict.fromkeys(served, "weft")
    # Two backends are independent: a checkpoint's thread may use Gloo while the training uses NCCL.
    has_two = len(set(served.values())) == 2
    if has_two:
        del devices["cpu"]
    given["backend"] = ",".join(f"{device}:{backend}" for device, backend in devices.items())
    if name == "nccl" and given["timeout"] == c10d.default_pg_nccl_timeout and "WEFT_TIMEOUT" in os.environ:
        given["timeout"] = c10d.default_pg_timeout  # which the backend leaves to that variable

    known = set(c10d._world.pg_map)
    role = _backend.role.set(served.get("cuda") or served["cpu"])
    try:
        group, store = make(**given)
        if store is None or group in known:  # this rank stays out, or PyTorch has found the group by its tag
            return group, store
        if has_two:
            _backend.role.set(served["cpu"])
            _add_cpu_backend(group, store, given)
    finally:
        _backend.role.reset(role)
    if "cuda" in served or len(devices) == 1:
        group._set_default_backend(_backend.PLUG_IN)  # PyTorch 2.11 takes a device map's for Gloo or NCCL
    _backend.rename(group, name)
    c10d._world.pg_backend_config[group] = str(asked)
    return group, store


def _add_cpu_backend(group: dist.ProcessGroup, store: dist.Store, given: dict[str, Any]) -> None:
    """A group has one backend of each type, so PyTorch makes only one of a plug-in's."""
    name, description = group.group_name, group.group_desc
    described = _backend.describe(
        dist.PrefixStore("cpu/", store), group.rank(), group.size(), given["timeout"], name
    )
    described.global_ranks_in_group = given["global_ranks_in_group"]
    title = _backend.with_description(f"process group {name} on the CPU", description)
    backend = _backend.make_backend(described, given.get("backend_options"), title)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.UNDEFINED, backend)
    # The backends keep these for the group.
    group._set_group_name(name)
    group._set_group_desc(description)


@functools.cache
def _keep_names_of_groups() -> None:
    """A group calls any plug-in "custom". ShardedTensor, for one, then takes Gloo's group for one on GPUs."""
    name_of_type = dist.ProcessGroup.name

    def name(group: dist.ProcessGroup) -> str:
        actual: str = name_of_type(group)
        if actual != "custom" or group not in c10d._world.pg_map:
            return actual
        asked = c10d.BackendConfig(dist.get_backend(group)).get_device_backend_map()
        named = asked.get("cuda") or asked.get("cpu")
        return named if named in ("gloo", "nccl") else actual

    for method in ("name", "_get_backend_name"):
        setattr(dist.ProcessGroup, method, name)


@functools.cache
def _announce() -> None:
    names = " and ".join(sorted(replaced_names()))
    print(f"weft: standing in for PyTorch's {names} ({REPLACE_VARIABLE})", file=sys.stderr, flush=True)
