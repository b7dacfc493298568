"""Times Weft beside Gloo or NCCL from PyTorch, interleaved in one run.

    weft run -n 8 -- python benchmarks/compare_pytorch.py all-reduce

Each time is the median, over the rounds, of the slowest rank. The ranks are released together.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch_collectives import compare_all_reduce, compare_all_to_all, compare_zero_copy
from torch_experts import compare_experts
from torch_overlap import measure_overlap
from torch_timing import Groups, say
from torch_training import compare_ddp, compare_fsdp

Comparison = Callable[[torch.device, str, Groups], None]


def beside_peer(compare: Comparison, device: torch.device) -> None:
    peer = "nccl" if device.type == "cuda" else "gloo"
    groups = [dist.new_group(backend="weft"), dist.new_group(backend=peer)]
    compare(device, peer, groups)
    for group in groups:  # or the next benchmark gets only half of the GPU's blocks
        dist.destroy_process_group(group)


def main() -> None:
    benchmarks: dict[str, Callable[[torch.device], None]] = {
        "all-reduce": partial(beside_peer, compare_all_reduce),
        "ddp": partial(beside_peer, compare_ddp),
        "fsdp": partial(beside_peer, compare_fsdp),
        "all-to-all": partial(beside_peer, compare_all_to_all),
        "zero-copy": partial(beside_peer, compare_zero_copy),
        "experts": partial(beside_peer, compare_experts),
        "overlap": measure_overlap,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", nargs="+", choices=benchmarks)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    for name in ("all-to-all", "zero-copy", "overlap"):
        if name in options.benchmark and options.device != "cuda":
            parser.error(f"{name} needs --device cuda")
    if os.environ.get("WEFT_TORCH_REPLACE"):
        parser.error("with WEFT_TORCH_REPLACE set, Weft would be its own peer")

    # Otherwise NCCL records an event after each call in a graph, which on a shared GPU outlasts the call.
    os.environ.setdefault("NCCL_GRAPH_MIXING_SUPPORT", "0")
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
