"""What the programs here train, and how they tell the outcome. None of them knows of Weft."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

FOLDER = Path(sys.argv[-1])
ON_CPU = not torch.cuda.is_available()


def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))


def samples():
    inputs = torch.randn(96, 16, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(inputs, inputs.sum(1, keepdim=True).sin())


def flat(trained):
    return torch.nn.utils.parameters_to_vector(trained.parameters()).detach().cpu()


def report(before, after, loss):
    groups = dist.distributed_c10d._world.pg_map
    makers = {type(group._get_backend(device)).__name__ for group in groups for device in group._device_types}
    outcome = {"change": after - before, "loss": float(loss), "backends": sorted(makers)}
    torch.save(outcome, FOLDER / f"rank{dist.get_rank()}.pt")
