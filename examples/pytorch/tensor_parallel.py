"""Tensor parallel: each rank has some heads and hidden units of every block.

Run: weft run -n 4 -- python examples/pytorch/tensor_parallel.py
"""

import torch
import torch.distributed as dist
from common import Trainer, blocks_of, main, transformer
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def divide(model: nn.Module, mesh: DeviceMesh) -> None:
    for block in blocks_of(model):
        columns = {name: ColwiseParallel() for name in ("query", "key", "value", "feed.0")}
        rows = {name: RowwiseParallel() for name in ("mix", "feed.2")}
        parallelize_module(block, mesh, columns | rows)


def train(device: torch.device, steps: int) -> list[float]:
    model = transformer(device)
    divide(model, init_device_mesh(device.type, (dist.get_world_size(),)))
    trainer = Trainer(model, device)
    return [trainer.step(step) for step in range(steps)]


if __name__ == "__main__":
    main(train)
