"""Expert and data parallel: each pair of ranks has all the experts of a mixture, half on each.

Run: weft run -n 4 -- python examples/pytorch/experts.py
With --backend gloo or nccl, the tokens travel by plain all-to-alls, and the losses are the same.
"""

from collections.abc import Callable

import torch
import torch.distributed as dist
from common import WIDTH, Trainer, blocks_of, main, transformer
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.nn.functional import all_to_all_single
from torch.nn import functional

from weft.torch import moe

EXPERTS = 8
TOP_K = 2

# From rows that are sorted by expert, and each expert's count.
Experts = Callable[[Tensor, Tensor], Tensor]


def through_weft(
    x: Tensor, ids: Tensor, weights: Tensor, experts: Experts, count: int, group: dist.ProcessGroup
) -> Tensor:
    rows, counts, handle = moe.dispatch(x, ids, count, group)
    return moe.combine(experts(rows, counts), weights, handle)


def through_all_to_all(
    x: Tensor, ids: Tensor, weights: Tensor, experts: Experts, count: int, group: dist.ProcessGroup
) -> Tensor:
    """The same, as it is done without Weft."""
    ranks = group.size()
    order = ids.flatten().argsort(stable=True)
    sent = ids.flatten().bincount(minlength=count).view(ranks, -1)
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent, group=group)
    to, back = sent.sum(1).tolist(), received.sum(1).tolist()

    def exchange(rows: Tensor, in_splits: list[int], out_splits: list[int]) -> Tensor:
        out = rows.new_empty(sum(out_splits), rows.shape[1])
        result: Tensor = all_to_all_single(out, rows, out_splits, in_splits, group=group)
        return result

    local_ids = (
        torch.arange(count // ranks, device=x.device).repeat(ranks).repeat_interleave(received.flatten())
    )
    by_expert = local_ids.argsort(stable=True)
    outputs = experts(exchange(x[order // ids.shape[1]], to, back)[by_expert], received.sum(0))
    returned = exchange(outputs[by_expert.argsort()], back, to)[order.argsort()]
    return (weights.to(x.dtype)[:, None] @ returned.view(*ids.shape, -1)).squeeze(1)


class Mixture(nn.Module):
    def __init__(self, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.group = group
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.up, self.down = (
            nn.Parameter(
                (torch.randn(EXPERTS, WIDTH, WIDTH) / WIDTH**0.5).chunk(group.size())[group.rank()].clone()
            )
            for _ in range(2)
        )

    def experts(self, rows: Tensor, counts: Tensor) -> Tensor:
        parts = zip(rows.split(counts.tolist()), self.up, self.down, strict=True)
        return torch.cat([functional.gelu(part @ up) @ down for part, up, down in parts])

    def forward(self, stream: Tensor) -> Tensor:
        x = stream.flatten(0, 1)
        weights, ids = self.router(x).softmax(1).topk(TOP_K)
        layer = through_weft if dist.get_backend(self.group) == "weft" else through_all_to_all
        return layer(x, ids, weights, self.experts, EXPERTS, self.group).view_as(stream)


def average_gradient(parameter: nn.Parameter, group: dist.ProcessGroup | None) -> None:
    """An expert's gradient already has the tokens of its whole pair."""

    def average(gradient: Tensor) -> Tensor:
        share = gradient.contiguous() / dist.get_world_size()
        dist.all_reduce(share, group=group)
        return share

    parameter.register_hook(average)


def train(device: torch.device, steps: int) -> list[float]:
    ranks = dist.get_world_size()
    pair = min(ranks, 2)
    mesh = init_device_mesh(device.type, (ranks // pair, pair), mesh_dim_names=("data", "expert"))
    model = transformer(device)
    experts = set()
    for block in blocks_of(model):
        block.feed = mixture = Mixture(mesh.get_group("expert")).to(device)
        experts |= {mixture.up, mixture.down}
    for parameter in model.parameters():
        average_gradient(parameter, mesh.get_group("data") if parameter in experts else None)
    trainer = Trainer(model, device, dist.get_rank(), ranks)
    return [trainer.step(step) for step in range(steps)]


if __name__ == "__main__":
    main(train)
