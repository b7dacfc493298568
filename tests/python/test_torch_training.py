import hashlib
import importlib
import os

import pytest
import torch
import torch.distributed as dist
from common import Trainer, transformer
from ranks import Ranks, on_each_device
from torch.nn.parallel import DistributedDataParallel

import weft.torch

STEPS = 10


def losses_of(place, example, backend, kind):
    device = place.device(kind)
    # Weft goes through split in one example, and without a device_id in the others.
    with place.group(
        backend, device_id=device if kind == "cuda" and (backend, example) == ("weft", "mesh") else None
    ):
        return importlib.import_module(example).train(device, STEPS)


@on_each_device
@pytest.mark.parametrize(
    "example",
    [
        "ddp",
        "pipeline",
        "mesh",
        "experts",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("fsdp", "tensor_parallel")),
    ],
)
def test_examples_learn_as_with_the_usual_backend(ranks, example, kind):
    ours = ranks.run(4, losses_of, example=example, backend="weft", kind=kind)[0]
    assert ours[-1] < 0.7 * ours[0]
    if (example, kind) == ("mesh", "cuda"):
        ranks.close()  # DTensor's caches would hand the names of the split groups to the next mesh
    # All but the mixture train one model, and all on the same batches.
    alone = example if example == "experts" else "ddp"
    assert ours == pytest.approx(
        ranks.run(1, losses_of, example=alone, backend="weft", kind=kind)[0], rel=1e-4
    )
    if kind == "cuda" and torch.cuda.device_count() < 4 and "NCCL_MULTI_RANK_GPU_ENABLE" not in os.environ:
        pytest.skip("NCCL needs a GPU a rank, or NCCL_MULTI_RANK_GPU_ENABLE")
    theirs = ranks.run(4, losses_of, example=example, backend="gloo" if kind == "cpu" else "nccl", kind=kind)[
        0
    ]
    print(f"{example}: largest difference {max(abs(a - b) for a, b in zip(ours, theirs, strict=True)):.1e}")
    assert ours == pytest.approx(theirs, rel=1e-4)


def digest_of_weights(place, kind, bucket_mib):
    device = place.device(kind)
    with (
        place.group(pg_options=weft.torch.options(reproducible=True)),
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),  # whose backward pass repeats
    ):
        model = DistributedDataParallel(transformer(device), bucket_cap_mb=bucket_mib)
        trainer = Trainer(model, device, place.rank, dist.get_world_size())
        for step in range(50):
            trainer.step(step)
        weights = torch.nn.utils.parameters_to_vector(model.parameters())
        return hashlib.sha256(weights.detach().cpu().numpy().tobytes()).hexdigest()


@on_each_device
def test_reproducible_weights_depend_on_neither_buckets_nor_placement(ranks, kind):
    digests = ranks.run(4, digest_of_weights, kind=kind, bucket_mib=25)
    digests += ranks.run(4, digest_of_weights, kind=kind, bucket_mib=0.05)
    # NCCL refuses two "hosts" on one GPU.
    two_hosts = Ranks(
        lambda rank: {"WEFT_HOST_ID": str(rank // 2), "UCX_NET_DEVICES": "lo", "WEFT_NCCL": "0"}
    )
    try:
        digests += two_hosts.run(4, digest_of_weights, kind=kind, bucket_mib=0.3)
    finally:
        two_hosts.close()
    assert len(set(digests)) == 1
