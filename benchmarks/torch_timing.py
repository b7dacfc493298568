"""How compare_pytorch.py times and prints."""

import time
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist

KIB = 1 << 10
MIB = 1 << 20
Action = Callable[[], object]
Groups = Sequence[dist.ProcessGroup]  # Weft's, and then its peer's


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
    return medians_of_slowest(seconds)


def capture(calls: Sequence[Action]) -> torch.cuda.CUDAGraph:
    calls[0]()  # NCCL connects at its first call
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    return graph


def measure_graphs(graphs: Sequence[torch.cuda.CUDAGraph], rounds: int) -> list[float]:
    """The GPU's seconds for a replay of each graph. They take turns."""
    seconds: list[list[float]] = [[] for _ in graphs]
    for _ in range(rounds):
        for graph, times in zip(graphs, seconds, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            dist.barrier()
            graph.replay()  # lines the ranks up, and hides the launch of the next
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) / 1e3)
    return medians_of_slowest(seconds)


def medians_of_slowest(seconds: list[list[float]]) -> list[float]:
    slowest = torch.tensor(seconds)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return [float(median) for median in slowest.median(dim=1).values]
