"""Failures are told in PyTorch's terms."""

import gc
import inspect
import pickle
import time
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import on_each_device, on_ranks
from torch.distributed import DistBackendError
from torch.distributed.device_mesh import init_device_mesh

import weft.torch


def line_above():
    return f"test_torch_verdicts.py:{inspect.currentframe().f_back.f_lineno - 1}"


@on_ranks(4)
def test_a_mismatch_has_the_meshs_name_the_shapes_and_the_line(place):
    with place.group():
        group = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")).get_group("tp")
        work = dist.all_reduce(torch.ones(4, 8 + (place.rank == 3)), group=group, async_op=True)
        line = line_above()
        if place.rank < 2:
            work.wait()
        else:
            with pytest.raises(DistBackendError) as raised:
                work.wait()
            for part in ("(mesh_tp)", "global rank 3", "float32[4, 9]", "float32[4, 8]", line):
                assert part in str(raised.value), raised.value
        dist.barrier()


def load_batch():
    time.sleep(5)


@on_ranks(2)
def test_a_late_transfer_is_described_with_the_stack_and_the_right_advice(place):
    with place.group():
        dist.group.WORLD.set_timeout(timedelta(seconds=2))
        if place.rank == 0:
            return load_batch()
        with pytest.raises(DistBackendError) as raised:
            dist.recv(torch.ones(64, 64, dtype=torch.bfloat16), 0)
        for part in (
            "4096 bfloat16",
            "bfloat16[64, 64]",
            "last seen in load_batch",
            "init_process_group's timeout",
        ):
            assert part in str(raised.value)
        assert raised.value.culprit == 0
        assert "WEFT_TIMEOUT" not in str(raised.value)


@on_each_device
@on_ranks(3)
def test_a_wait_with_a_timeout_names_whom_it_waits_for(place, kind):
    tensor = torch.ones(1, device=place.device(kind))
    with place.group():
        board = dist.FileStore(f"{place.folder}/board", -1)
        dist.all_reduce(tensor)
        if place.rank == 1:
            board.wait(["0", "2"])
        work = dist.all_reduce(tensor, async_op=True)
        if place.rank != 1:
            with pytest.raises(
                DistBackendError, match=r"timeout of 1500 ms.* rank 1 .* has not entered"
            ) as raised:
                work.wait(timedelta(seconds=1.5))
            assert raised.value.culprit == 1
            board.set(str(place.rank), "has given up")
        work.wait()
        assert tensor.item() == 9


@on_each_device
@on_ranks(3)
def test_a_nan_is_traced_to_its_rank_on_request(place, kind):
    tensor = torch.tensor([1.0, torch.inf if place.rank == 2 else 1], device=place.device(kind))
    with place.group(pg_options=weft.torch.options(check_nan=True, on_failure="raise")):
        with pytest.raises(DistBackendError, match="NaN or an infinity at element 1") as raised:
            dist.all_reduce(tensor, async_op=True).wait(timedelta(seconds=30))
        assert raised.value.culprit == 2


@on_ranks(1)
def test_other_backends_errors_have_no_culprit(place):
    with place.group():
        assert DistBackendError("NCCL error in rank 3").culprit is None


@pytest.mark.skipif(
    torch.__version__ < (2, 14), reason="only PyTorch 2.14 lets a plug-in use its flight recorder"
)
@on_ranks(2)
def test_calls_are_in_the_flight_recorder_which_keeps_no_group_alive(place):
    with place.group():
        group = dist.new_group(group_desc="pair")
        dist.all_reduce(torch.ones(123, 45), group=group)
        entry = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())["entries"][-1]
        assert (entry["input_sizes"], entry["process_group"][1]) == ([[123, 45]], "pair")
        assert any(frame["filename"] == __file__ for frame in entry["frames"])
        watched = weakref.ref(group)
        dist.destroy_process_group(group)
        del group
        gc.collect()
        assert watched() is None
