"""Single collectives, for compare_pytorch.py."""

import math
import os
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from torch_timing import KIB, MIB, Groups, capture, measure, measure_graphs, say

# Each call in a graph has a part of this to itself, so that L2 does not hold its data.
ROTATED_BYTES = 256 * MIB
MOST_CALLS = 64
ROUNDS = 9


def compare_all_reduce(device: torch.device, peer: str, groups: Groups) -> None:
    ranks = dist.get_world_size()
    say("bytes", "weft, us", f"{peer}, us", "speed-up")
    for nbytes in (8, 512, 4096, 16384, 65536, MIB, 8 * MIB, 64 * MIB):
        tensor = torch.empty(nbytes // 4, device=device)
        reset = partial(tensor.fill_, dist.get_rank())
        calls = [partial(dist.all_reduce, tensor, group=group) for group in groups]
        for call in calls:
            reset()
            call()
            if not tensor.eq(ranks * (ranks - 1) // 2).all():
                raise SystemExit(f"a sum of {nbytes} bytes is wrong")
        ours, theirs = measure(device, calls, 150 if nbytes <= MIB else 15, reset)
        say(nbytes, ours * 1e6, theirs * 1e6, theirs / ours)


def rotate(memory: torch.Tensor, count: int) -> list[torch.Tensor]:
    calls = min(MOST_CALLS, len(memory) // count)
    return list(memory[: calls * count].split(count))


def time_all_to_all(device: torch.device, groups: Groups, nbytes: int, is_even: bool) -> list[float]:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    part = nbytes // 4 // ranks
    # With splits, half of the pairs exchange three times as much as the others.
    counts = [part if is_even else part // 2 + part * ((rank + peer) % 2) for peer in range(ranks)]
    splits = None if is_even else counts
    calls = max(1, min(MOST_CALLS, ROTATED_BYTES // nbytes))
    peers = torch.arange(ranks, device=device).repeat_interleave(torch.tensor(counts, device=device))
    inputs = (rank * ranks + peers).float().repeat(calls, 1)
    outputs = torch.empty_like(inputs)
    graphs = []
    for group in groups:
        exchange = partial(
            dist.all_to_all_single, output_split_sizes=splits, input_split_sizes=splits, group=group
        )
        graphs.append(capture([partial(exchange, *pair) for pair in zip(outputs, inputs, strict=True)]))
        outputs.fill_(-1)
        graphs[-1].replay()
        if not outputs.eq(peers * ranks + rank).all():
            raise SystemExit(f"an all-to-all of {nbytes} bytes is wrong")
    return [seconds / calls for seconds in measure_graphs(graphs, ROUNDS)]


def compare_all_to_all(device: torch.device, peer: str, groups: Groups) -> None:
    for is_even in (True, False):
        say("even, bytes" if is_even else "splits, bytes", "weft, us", f"{peer}, us", "speed-up")
        ratios = []
        for nbytes in (16 * KIB << 2 * step for step in range(7)):
            ours, theirs = time_all_to_all(device, groups, nbytes, is_even)
            ratios.append(theirs / ours)
            say(nbytes, ours * 1e6, theirs * 1e6, ratios[-1])
        say("geometric mean", "", "", geometric_mean(ratios))


def count_ranks_on_a_gpu(device: torch.device) -> int:
    gpus = [""] * dist.get_world_size()
    dist.all_gather_object(gpus, str(torch.cuda.get_device_properties(device).uuid))
    return max(map(gpus.count, gpus))


def two_shot_fits(device: torch.device, nbytes: int, ranks_on_a_gpu: int) -> bool:
    """PyTorch's blocks wait for each other without a limit, so all that share a GPU must be resident at once.

    A rank has a block for each 1,024 x 16 bytes of its part, up to 24, and a block may fill an SM.
    """
    blocks = min(24, math.ceil(nbytes / dist.get_world_size() / (1024 * 16)))
    return bool(ranks_on_a_gpu * blocks <= torch.cuda.get_device_properties(device).multi_processor_count)


def compare_zero_copy(device: torch.device, peer: str, groups: Groups) -> None:
    ranks, ranks_on_a_gpu = dist.get_world_size(), count_ranks_on_a_gpu(device)
    empty = partial(torch.empty, ROTATED_BYTES // 2, dtype=torch.bfloat16, device=device)
    contenders: list[tuple[torch.Tensor, Callable[[torch.Tensor], object]]] = []
    backends = [group._get_backend(device) for group in groups]
    pools = []
    for group, backend in zip(groups, backends, strict=True):
        dist.all_reduce(torch.zeros(1, device=device), group=group)  # NCCL must have started
        # PyTorch withholds ncclMemAlloc on a GPU without multicast. Weft's memory is of the same kind.
        allocator = (backend if backend.supports_tensor_alloc(device) else backends[0]).mem_allocator
        pools.append(torch.cuda.MemPool(allocator))
        with torch.cuda.use_mem_pool(pools[-1]):
            contenders.append((empty(), partial(dist.all_reduce, group=group)))
        backend.register_mem_pool(pools[-1], symm=True)

    os.environ.setdefault("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")
    name = groups[1].group_name
    symmetric = symmetric_memory.empty(ROTATED_BYTES // 2, dtype=torch.bfloat16, device=device)
    symmetric_memory.rendezvous(symmetric, name)
    contenders.append((symmetric, lambda part: torch.ops.symm_mem.two_shot_all_reduce_(part, "sum", name)))

    say("bytes", "weft, us", f"{peer}, us", "two-shot, us", "to the better")
    ratios = []
    for nbytes in (512 * KIB << step for step in range(6)):
        fits = two_shot_fits(device, nbytes, ranks_on_a_gpu)
        graphs = []
        for memory, all_reduce in contenders if fits else contenders[:-1]:
            parts = rotate(memory, nbytes // 2)
            graphs.append(capture([partial(all_reduce, part) for part in parts]))
            memory.fill_(dist.get_rank() % 2)
            graphs[-1].replay()
            if not memory[: len(parts) * nbytes // 2].eq(ranks // 2).all():
                raise SystemExit(f"a sum of {nbytes} bytes is wrong")
        ours, *theirs = (seconds / len(parts) * 1e6 for seconds in measure_graphs(graphs, ROUNDS))
        ratios.append(min(theirs) / ours)
        say(nbytes, ours, theirs[0], theirs[1] if fits else "would hang", ratios[-1])
    say("geometric mean", "", "", "", geometric_mean(ratios))
    for backend, pool in zip(backends, pools, strict=True):
        backend.deregister_mem_pool(pool)
