"""Programs that name Gloo or NCCL, under WEFT_TORCH_REPLACE."""

import concurrent.futures
import os
import pickle
import signal
import time
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from launch import as_job, has_gpu, weft_run
from ranks import Ranks, gradient_by_ddp, needs_gpu, on_each_device, on_ranks, replacing
from torch.distributed import DistBackendError
from torch.distributed._shard import sharded_tensor, sharding_spec
from torch.distributed.device_mesh import init_device_mesh

import weft.torch
from weft.torch._extension import load

UNCHANGED = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
groups = [dist.group.WORLD, dist.new_group(), dist.new_group(backend="gloo")]
total = torch.ones(1)
for group in groups:
    dist.all_reduce(total, group=group)
makers = {type(group._get_backend(total.device)).__module__ for group in groups}
os.write(1, f"{total.item():g} by {dist.get_backend()} of {makers}\\n".encode())
"""


def served(group=None):
    """The devices whose backend is Weft."""
    group = group or dist.group.WORLD
    return {
        device.type
        for device in group._device_types
        if isinstance(group._get_backend(device), load().Backend)
    }


def total(group=None, device="cpu"):
    dist.all_reduce(tensor := torch.tensor([dist.get_rank() + 1], device=device), group=group)
    return tensor.item()


def test_an_unchanged_script_is_served_and_told_once():
    weft.torch.options()  # compiles the backend
    job = weft_run(2, "-c", UNCHANGED, options=["--replace", "gloo,nccl"])
    assert job.stdout == "8 by gloo of {'weft_torch'}\n" * 2
    assert job.stderr.count("weft") == job.stderr.count("weft: standing in for PyTorch's gloo and nccl") == 1


@pytest.mark.parametrize(
    ("names", "backend", "devices"),
    [
        ("gloo", "gloo", {"cpu", "cuda"}),
        (" NCCL, Gloo\r", "GLOO", {"cpu", "cuda"}),
        ("gloo", "cpu:gloo", {"cpu"}),
        ("gloo,nccl", None, {"cuda" if has_gpu() else "cpu"}),
        ("gloo,nccl", "cpu:gloo,cuda:nccl", {"cpu", "cuda"}),
        ("nccl", "cpu:gloo,cuda:nccl", {"cuda"}),
        ("nccl", "cpu:weft,cuda:nccl", {"cpu", "cuda"}),
        ("nccl", "gloo", set()),
        ("nccl", "weft", {"cpu", "cuda"}),
        pytest.param("nccl", "nccl", {"cuda"}, marks=needs_gpu),
        pytest.param("gloo", "cpu:gloo,cuda:nccl", {"cpu"}, marks=needs_gpu),
    ],
)
@on_ranks(3)
def test_the_named_backends_are_served_under_their_names(place, names, backend, devices):
    if backend is None and torch.version.cuda and not has_gpu():
        return  # this PyTorch would choose NCCL, and then refuse it
    usable = {"cpu": "cpu"} | ({"cuda": place.device("cuda")} if has_gpu() and "cuda" in devices else {})
    with replacing(names), place.group(backend):
        pair = dist.new_group([0, 2])
        for group, expected in [(dist.group.WORLD, 6), (pair, 4)][: 1 if place.rank == 1 else 2]:
            assert served(group) == devices
            assert dist.get_backend(group) == (backend or "undefined").lower()
            assert dist.get_backend_config(group) == str(dist.BackendConfig(dist.get_backend(group)))
            for device in group._device_types:
                assert device.type not in usable or total(group, usable[device.type]) == expected
        if (on := usable.get(min(device.type for device in dist.group.WORLD._device_types))) is not None:
            assert gradient_by_ddp(on) == 1


@on_each_device
@pytest.mark.parametrize("is_bound", [False, True])
@on_ranks(4)
def test_a_meshs_groups_are_served(place, kind, is_bound):
    device = place.device(kind)
    bound = device if is_bound and kind == "cuda" else None  # then the mesh splits the default group
    with replacing("gloo,nccl"), place.group("cpu:gloo,cuda:nccl" if is_bound else "gloo", device_id=bound):
        mesh = init_device_mesh(kind, (2, 2))
        assert [served(group) for group in mesh.get_all_groups()] == [{"cpu", "cuda"}] * 2
        for on in ("cpu", device):
            sums = [total(group, on) for group in mesh.get_all_groups()]
            assert sums == [4 + 2 * (place.rank % 2), 3 + 4 * (place.rank // 2)]


@on_ranks(2)
def test_a_device_maps_two_backends_stay_independent(place):
    with replacing("gloo,nccl"), place.group("cpu:gloo,cuda:nccl"):
        # Weft's backend for CUDA takes CPU tensors too. On one communicator these calls would not match.
        backends = [dist.group.WORLD._get_backend(torch.device(kind)) for kind in ("cpu", "cuda")]
        tensors = [torch.ones(1), torch.ones(2)]
        works = [backends[index].allreduce([tensors[index]]) for index in (place.rank, 1 - place.rank)]
        assert all(work.wait() for work in works)
        assert [tensor.tolist() for tensor in tensors] == [[2], [2, 2]]
        part = dist.group.WORLD.split_group([0, 1], group_name="both")
        assert part._get_backend(torch.device("cpu")) is not part._get_backend(torch.device("cuda"))
        assert total(part) == 3
        part.shutdown()


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_sender_may_leave_before_its_short_calls_are_received(hosts):
    ranks = Ranks(lambda rank: {"WEFT_HOST_ID": str(rank % hosts), "UCX_NET_DEVICES": "lo"})
    try:
        assert ranks.run(2, send_and_leave) == [None, ["word", 3]]
    finally:
        ranks.close()


def send_and_leave(place):
    with replacing("gloo"), place.group("gloo"):
        time.sleep(place.rank)  # long enough for a verdict on rank 0
        dist.broadcast_object_list(words := [None if place.rank else "word"], 0)
        dist.reduce(number := torch.tensor([place.rank + 1]), 1)
    return [*words, number.item()] if place.rank else None


@on_ranks(2)
def test_gloos_habits_are_kept(place):
    peer = 1 - place.rank
    with replacing("gloo"), place.group("gloo"):
        dist.monitored_barrier()
        words = torch.zeros(2, 1)
        batch = [dist.P2POp(dist.isend, torch.tensor([tag + 5.0]), peer, tag=tag) for tag in (0, 1)]
        batch += [dist.P2POp(dist.irecv, words[tag], peer, tag=tag) for tag in (1, 0)]
        assert [work.wait() for work in dist.batch_isend_irecv(batch)] == [True] * 4
        assert words.flatten().tolist() == [5, 6]
        if torch.__version__ >= (2, 14):
            dist.all_reduce(torch.ones(321))
            assert pickle.loads(torch._C._distributed_c10d._dump_fr_trace())["entries"][-1][
                "input_sizes"
            ] == [[321]]


@on_ranks(2)
def test_a_group_keeps_its_name_for_code_that_chooses_a_device_by_it(place):
    with replacing("gloo"), place.group("gloo"):
        names = [dist.new_group(backend=name).name() for name in (None, "cpu:gloo", "weft")]
        assert names == ["gloo", "gloo", "custom"]
        on_rank_0 = sharded_tensor.ones(sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu"]), 4)
        assert on_rank_0.to(torch.float64).device.type == "cpu"


@needs_gpu
@on_ranks(3)
def test_nccls_habits_are_kept(place):
    device = place.device("cuda")
    with replacing("nccl"), place.group("nccl"):
        word = torch.tensor([place.rank + 5], device=device)
        if place.rank < 2:
            (dist.recv if place.rank else dist.send)(word, 1 - place.rank)
        dist.barrier()
        assert word.item() == (7 if place.rank == 2 else 5)
        dist.all_gather_object(words := [None] * 3, "x" * place.rank)
        assert words == ["", "x", "xx"]


@needs_gpu
@on_ranks(2)
def test_a_gloo_group_beside_nccls_leaves_the_gpu_alone(place):
    device = place.device("cuda")
    with replacing("gloo,nccl"), place.group("nccl", device_id=device):
        aside = dist.new_group(backend="gloo")
        if place.rank == 0:  # its stream stands still until rank 1 has passed the barrier
            dist.all_reduce(word := torch.ones(1, device=device))
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(dist.barrier, aside).result()
        if place.rank == 1:
            dist.all_reduce(word := torch.ones(1, device=device))
        assert word.item() == 2


@needs_gpu
@on_ranks(1)
def test_nccls_default_timeout_gives_way_to_the_variable(place):
    with replacing("nccl"), mock.patch.dict(os.environ, WEFT_TIMEOUT="77"):
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        assert dist.group.WORLD._get_backend(place.device("cuda")).options._timeout == timedelta(minutes=30)
        dist.destroy_process_group()


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
@on_ranks(1)
def test_nccl_without_a_gpu_is_still_refused(place):
    with replacing("gloo,nccl"), pytest.raises((RuntimeError, ValueError), match="NCCL"), place.group("nccl"):
        pass
    dist.distributed_c10d._world.group_count = 0


@pytest.mark.parametrize("names", ["1", "gloo,mpi", ","])
@on_ranks(1)
def test_a_bad_value_is_refused(place, names):
    with replacing(names), pytest.raises(ValueError, match="must be gloo, nccl or"), place.group("gloo"):
        pass
    dist.distributed_c10d._world.group_count = 0


@pytest.mark.slow
@as_job(3, options=["--respawn", "10", "--replace", "gloo,nccl"])
def test_a_lost_rank_is_replaced():
    dist.init_process_group("cpu:gloo,cuda:nccl", timeout=timedelta(seconds=60))
    if not weft.is_replacement():
        dist.barrier()
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(DistBackendError):
            total()
        weft.torch.restore()
    assert (total(), dist.get_backend(), served()) == (6, "cpu:gloo,cuda:nccl", {"cpu", "cuda"})
    dist.destroy_process_group()
