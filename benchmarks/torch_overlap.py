"""A collective beside a matrix product, for compare_pytorch.py."""

import json
import tempfile
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch_timing import MIB, Action, measure, say

import weft.torch


def blocks_launched(action: Action) -> int:
    """The largest grid among the action's kernels, as the profiler saw it."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        action()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    return max(int(event["args"]["grid"][0]) for event in events if event.get("cat") == "kernel")


def multiply_beside(action: Action, matrix: torch.Tensor) -> float:
    """Median milliseconds of rank 0's product, started just after `action`."""
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        dist.barrier()
        action()
        start.record()
        if dist.get_rank() == 0:
            torch.mm(matrix, matrix)
        end.record()
        torch.cuda.synchronize()
        times.append(float(start.elapsed_time(end)))
    return sorted(times)[len(times) // 2]


def measure_overlap(device: torch.device) -> None:
    """How a cap on blocks trades a collective's speed against that of a matrix product beside it."""
    matrix = torch.randn(8192, 8192, device=device, dtype=torch.bfloat16)
    gradients = torch.zeros(1024 * MIB // 4, device=device)  # so that it outlasts the product
    alone = multiply_beside(lambda: None, matrix)
    say("max_blocks", "launched", "all-reduce, ms", "product, ms", "slowdown")
    for cap in (2, 4, 8, 16, 32):
        group = dist.new_group(backend="weft", pg_options=weft.torch.options(max_blocks=cap))
        all_reduce = partial(dist.all_reduce, gradients, group=group, async_op=True)
        (seconds,) = measure(device, [all_reduce], 3)
        beside = multiply_beside(all_reduce, matrix)
        launched = blocks_launched(all_reduce)
        say(cap, launched, seconds * 1e3, beside, beside / alone)
        if launched > cap:
            raise SystemExit("the cap does not hold")
        dist.destroy_process_group(group)
