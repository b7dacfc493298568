"""DDP with gradients that cross the network as int8. Run it on several hosts, or pretend that each rank is one:

WEFT_ALGORITHM=packed weft run -n 4 -- sh -c 'WEFT_HOST_ID=$RANK python examples/pytorch/compressed.py'
"""

import torch
import torch.distributed as dist
from common import Trainer, main, transformer
from torch.nn.parallel import DistributedDataParallel

from weft.torch.compression import compress


def train(device: torch.device, steps: int) -> list[float]:
    model = DistributedDataParallel(transformer(device))
    compress(model, "int8", error_feedback=True)
    trainer = Trainer(model, device, dist.get_rank(), dist.get_world_size())
    return [trainer.step(step) for step in range(steps)]


if __name__ == "__main__":
    main(train)
