"""DDP that loses a rank in mid-step, and finishes with the weights of an undisturbed run.

Run: weft run -n 4 --respawn 1 -- python examples/pytorch/heal.py --lose 2@10
"""

import argparse
import collections
import hashlib
import io
import os
import signal
from collections.abc import Callable

import torch
import torch.distributed as dist
from common import batch, loss_of, optimizer_for, transformer
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

import weft
import weft.torch


class Replica:
    """A rank's state. Only `apply` and `catch_up` change it, and neither talks to a peer while it does."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.model = transformer(device)
        self.optimizer = optimizer_for(self.model.parameters())
        self.step = 0

    def catch_up(self) -> None:
        """Take the state of the first rank that has come furthest. Even a survivor may be a step behind."""
        steps = torch.empty(dist.get_world_size(), dtype=torch.int64)
        dist.all_gather_into_tensor(steps, torch.tensor([self.step]))
        source = int(steps.argmax())
        if steps.min() == steps[source]:
            return
        saved = io.BytesIO()
        if dist.get_rank() == source:
            torch.save((self.model.state_dict(), self.optimizer.state_dict()), saved)
        parcel = [saved.getvalue()]
        dist.broadcast_object_list(parcel, source, device=torch.device("cpu"))
        weights, moments = torch.load(io.BytesIO(parcel[0]), map_location="cpu")
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(moments)
        self.step = int(steps[source])

    def train(self, steps: int, in_mid_step: Callable[[int], None]) -> None:
        self.catch_up()
        wrapped = DistributedDataParallel(self.model, init_sync=False)
        while self.step < steps:
            self.optimizer.zero_grad()
            tokens, targets = batch(self.step, self.device, dist.get_rank(), dist.get_world_size())
            loss = loss_of(wrapped(tokens), targets)
            in_mid_step(self.step)
            loss.backward()
            self.apply()
        dist.barrier()  # a replacement needs its peers

    def apply(self) -> None:
        # A CUDA call that fails raises nothing by itself. The barrier waits for them all, and does.
        dist.barrier()
        self.optimizer.step()
        self.step += 1

    def digest(self) -> str:
        weights = torch.nn.utils.parameters_to_vector(self.model.parameters())
        return hashlib.sha256(weights.detach().cpu().numpy().tobytes()).hexdigest()[:16]


def run(device: torch.device, steps: int, in_mid_step: Callable[[int], None]) -> Replica:
    replica = Replica(device)
    dist.init_process_group(
        "weft",
        pg_options=weft.torch.options(reproducible=True, on_failure="raise"),
        device_id=device if device.type == "cuda" else None,
    )
    with sdpa_kernel(SDPBackend.MATH):  # whose backward pass gives the same bits each time
        failures = collections.Counter[int]()
        while True:
            try:
                replica.train(steps, in_mid_step)
                return replica
            except dist.DistBackendError as error:
                failures[replica.step] += 1
                if error.culprit is None or failures[replica.step] > 5:  # no replacement will mend it
                    raise
                print(
                    f"rank {dist.get_rank()}: rank {error.culprit} is lost in step {replica.step}", flush=True
                )
                weft.torch.restore()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--lose", nargs="*", default=[], metavar="RANK@STEP")
    options = parser.parse_args()

    device = torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)

    def die_if_due(step: int) -> None:
        if f"{dist.get_rank()}@{step}" in options.lose and not weft.is_replacement():
            os.kill(os.getpid(), signal.SIGKILL)

    replica = run(device, options.steps, die_if_due)
    print(f"rank {dist.get_rank()}: weights {replica.digest()} after step {replica.step}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
