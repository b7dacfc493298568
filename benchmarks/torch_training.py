"""Training steps with much to communicate and little to compute, for compare_pytorch.py."""

import gc
import os
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch_timing import MIB, Action, Groups, measure, say

LAYERS = 8
SAMPLES = 8
# The last argument says whether PyTorch is to take its buffers from the group's pool, if that has one.
Parallelize = Callable[[nn.Module, dist.ProcessGroup, bool], nn.Module]


def with_ddp(model: nn.Module, group: dist.ProcessGroup, pooled: bool) -> nn.Module:
    os.environ["DDP_DISABLE_COMM_MEM"] = "0" if pooled else "1"
    return DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)


def with_fsdp(model: nn.Module, group: dist.ProcessGroup, pooled: bool) -> nn.Module:
    # DTensor's caches tell meshes apart by their names, not by their groups.
    mesh = DeviceMesh.from_group(
        group, next(model.parameters()).device.type, mesh_dim_names=(group.group_name,)
    )
    for module in (*model.children(), model):
        fully_shard(module, mesh=mesh).set_allocate_memory_from_process_group_for_comm(pooled)
    return model


def square_layers(device: torch.device, width: int) -> nn.Module:
    return nn.Sequential(*(nn.Linear(width, width, bias=False, device=device) for _ in range(LAYERS)))


def training_step(model: nn.Module, device: torch.device, width: int, keeps_gradients: bool) -> Action:
    gc.collect()
    torch.cuda.empty_cache()  # ranks may share a GPU
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    samples = torch.randn(SAMPLES, width, device=device)

    def step() -> None:
        model(samples).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=not keeps_gradients)

    for _ in range(2):  # DDP reads its variable again when it rebuilds its buckets
        step()
    return step


def compare_steps(
    parallelize: Parallelize, device: torch.device, peer: str, groups: Groups, widths: Sequence[int]
) -> None:
    # DDP's gradients are views of its buckets, and each rank has a whole model to compare with.
    is_ddp = parallelize is with_ddp
    say(
        "weights, MiB", "weft, ms", f"{peer}, ms", "speed-up", "without pool", "without DDP" if is_ddp else ""
    )
    for width in widths if device.type == "cuda" else (256, 512, 1024):
        steps = [
            training_step(parallelize(square_layers(device, width), group, pooled), device, width, is_ddp)
            for group, pooled in ((groups[0], True), (groups[1], True), (groups[0], False))
        ]
        if is_ddp:
            steps.append(training_step(square_layers(device, width), device, width, is_ddp))
        ours, theirs, *others = (seconds * 1e3 for seconds in measure(device, steps, 30))
        say(LAYERS * width * width * 4 // MIB, ours, theirs, theirs / ours, *others)
        del steps


def compare_ddp(device: torch.device, peer: str, groups: Groups) -> None:
    compare_steps(with_ddp, device, peer, groups, (1024, 2048, 4096))


def compare_fsdp(device: torch.device, peer: str, groups: Groups) -> None:
    """With narrow layers, FSDP2's Python takes longer than the GPU."""
    compare_steps(with_fsdp, device, peer, groups, (2048, 4096, 8192))
