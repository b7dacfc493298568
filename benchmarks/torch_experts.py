"""A mixture's dispatch and combine, with experts that do nothing, for compare_pytorch.py."""

import sys
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch_timing import Groups, measure, say

sys.path.append(str(Path(__file__).parents[1] / "examples/pytorch"))

from experts import through_all_to_all, through_weft

HIDDEN = 7168
TOP_K = 8
EXPERTS = 256


def compare_experts(device: torch.device, peer: str, groups: Groups) -> None:
    """The peer's layer is the example's, of all-to-alls and indexing."""
    say("tokens", "weft, ms", f"{peer}, ms", "speed-up")
    torch.manual_seed(dist.get_rank())
    for tokens in (128, 4096 if device.type == "cuda" else 1024):
        x = torch.randn(tokens, HIDDEN, dtype=torch.bfloat16, device=device)
        weights, ids = torch.rand(tokens, EXPERTS, device=device).topk(TOP_K)
        layers = [
            partial(layer, x, ids, weights, lambda rows, _: rows, EXPERTS, group)
            for layer, group in zip((through_weft, through_all_to_all), groups, strict=True)
        ]
        for layer in layers:
            torch.testing.assert_close(layer().float(), x * weights.sum(1, keepdim=True), rtol=0.02, atol=0)
        ours, theirs = measure(device, layers, 9)
        say(tokens, ours * 1e3, theirs * 1e3, theirs / ours)
