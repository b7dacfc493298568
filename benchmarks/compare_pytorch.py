"""Times Weft beside Gloo or NCCL from PyTorch, interleaved in one run.

    weft run -n 8 -- python benchmarks/compare_pytorch.py all-reduce

Each time is the median, over the rounds, of the slowest rank. The ranks are released together.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import weft.torch

MIB = 1 << 20
Action = Callable[[], object]
Groups = Sequence[dist.ProcessGroup]
Comparison = Callable[[torch.device, str, Groups], None]


def say(*columns: object) -> None:
    if dist.get_rank() == 0:
        print(
            *(f"{value:>14.2f}" if isinstance(value, float) else f"{value:>14}" for value in columns),
            flush=True,
        )


def measure(
    device: torch.device, actions: Sequence[Action], rounds: int, reset: Action = lambda: None
) -> list[float]:
    """Seconds for each action. They take turns, in blocks, so that one's idle threads have settled."""
    blocks, warm_up = 3, 2
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(blocks):
        for action, times in zip(actions, seconds, strict=True):
            for count in range(-warm_up, rounds // blocks):
                reset()
                synchronize()
                dist.barrier()
                start = time.perf_counter()
                action()
                synchronize()
                if count >= 0:
                    times.append(time.perf_counter() - start)
    slowest = torch.tensor(seconds)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return [float(median) for median in slowest.median(dim=1).values]


def beside_peer(compare: Comparison, device: torch.device) -> None:
    peer = "nccl" if device.type == "cuda" else "gloo"
    groups = [dist.new_group(backend="weft"), dist.new_group(backend=peer)]
    compare(device, peer, groups)
    for group in groups:  # or the next benchmark gets only half of the GPU's blocks
        dist.destroy_process_group(group)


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


def training_step(device: torch.device, width: int, group: dist.ProcessGroup | None) -> Action:
    """Eight square layers and eight samples a rank: much to reduce, and little to compute."""
    model = nn.Sequential(*(nn.Linear(width, width, bias=False, device=device) for _ in range(8)))
    if group is not None:
        model = DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    samples = torch.randn(8, width, device=device)

    def step() -> None:
        model(samples).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)

    return step


def compare_ddp(device: torch.device, peer: str, groups: Groups) -> None:
    say("gradients, MiB", "weft, ms", f"{peer}, ms", "speed-up", "without DDP")
    for width in (1024, 2048, 4096) if device.type == "cuda" else (256, 512, 1024):
        steps = [training_step(device, width, group) for group in (*groups, None)]
        ours, theirs, alone = measure(device, steps, 30)
        say(8 * width * width * 4 // MIB, ours * 1e3, theirs * 1e3, theirs / ours, alone * 1e3)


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
    if device.type != "cuda":
        raise SystemExit("overlap needs --device cuda")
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


def main() -> None:
    benchmarks: dict[str, Callable[[torch.device], None]] = {
        "all-reduce": partial(beside_peer, compare_all_reduce),
        "ddp": partial(beside_peer, compare_ddp),
        "overlap": measure_overlap,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", nargs="+", choices=benchmarks)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("weft")
    device = torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    for name in options.benchmark:
        say(f"# {name}: {dist.get_world_size()} ranks on {device.type}, PyTorch {torch.__version__}")
        benchmarks[name](device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
