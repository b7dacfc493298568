"""Going on after a loss."""

import os
import re
import signal
import sys
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
from launch import ROOT, as_job, weft_run
from ranks import gradient_by_ddp, on_each_device, on_ranks
from torch.distributed import DistBackendError
from torch.distributed.distributed_c10d import SHRINK_ABORT

import weft
import weft.torch

HEAL = ROOT / "examples/pytorch/heal.py"


def total(group=None, value=1):
    dist.all_reduce(tensor := torch.tensor([value]), group=group)
    return tensor.item()


@as_job(3, options=["--keep-going"])
def test_shrink_group_goes_on_without_a_dead_rank_and_the_job_succeeds():
    dist.init_process_group("weft")
    dist.barrier()
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(DistBackendError) as raised:
        total()
    dist.shrink_group([raised.value.culprit], shrink_flags=SHRINK_ABORT)
    assert total(value=dist.get_rank() + 1) == 3
    dist.destroy_process_group()


@on_ranks(3)
def test_shrink_group_leaves_out_a_healthy_rank(place):
    with place.group():
        group = dist.new_group()
        if place.rank != 2:
            pair = dist.shrink_group([2], group=group)
            assert (total(pair, place.rank + 1), gradient_by_ddp(group=pair)) == (3, 0.5)
        dist.barrier()


@pytest.mark.skipif(not hasattr(dist, "_reconfigure"), reason="this PyTorch has no reconfigure")
@on_ranks(3)
def test_reconfigure(place):
    board = dist.FileStore(f"{place.folder}/board", -1)
    with place.group(enable_reconfigure=True):
        with pytest.raises(DistBackendError, match="until it is reconfigured"):
            total()
        board.set(str(place.rank), dist._get_reconfigure_handle())
        handles = [board.get(str(rank)).decode() for rank in range(3)]
        dist._reconfigure(1, set(handles)).wait()
        assert total() == 3
        if place.rank != 1:
            dist._reconfigure(2, [handles[2], handles[0]], timeout=timedelta(seconds=30)).wait()
            assert (dist.group.WORLD.rank(), dist.group.WORLD.size()) == (1 - place.rank // 2, 2)
            assert total() == 2
        dist._reconfigure(3, handles).wait()
        assert total(value=dist.group.WORLD.rank() * place.rank) == 5


@on_each_device
@on_ranks(2)
def test_a_standalone_group_needs_no_default_group(place, kind):
    group = weft.torch.new_process_group(dist.FileStore(f"{place.folder}/own", 2), place.rank, 2)
    group.allreduce([tensor := torch.ones(3, device=place.device(kind))]).wait()
    assert (tensor.tolist(), dist.is_initialized()) == ([2, 2, 2], False)
    group.shutdown()


@pytest.mark.slow
@on_ranks(3)
def test_torchfts_wrapper_is_configured_again_and_again(place):
    import unittest

    try:
        from torchft.process_group import ProcessGroupWrapper
    except ImportError:
        raise unittest.SkipTest("this needs `pip install torchft`") from None

    class ProcessGroupWeft(ProcessGroupWrapper):
        def _create_pg(self, store, rank, world_size):
            return weft.torch.new_process_group(store, rank, world_size, timeout=self._timeout)

        def getBackendName(self):
            return "torchft-weft"

    board = dist.FileStore(f"{place.folder}/board", -1)
    if place.rank == 0:
        server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        board.set("port", str(server.port))
    wrapper = ProcessGroupWeft()
    for quorum, size in enumerate([3, 2, 3]):
        if place.rank < size:
            wrapper.configure(f"127.0.0.1:{board.get('port').decode()}/{quorum}", "replica", place.rank, size)
            wrapper.allreduce([tensor := torch.ones(2)], dist.ReduceOp.SUM).wait()
            assert tensor.tolist() == [size] * 2
            board.add(f"done {quorum}", 1)
            while board.add(f"done {quorum}", 0) < size:
                pass
    wrapper.abort()


@as_job(3, options=["--respawn", "10"])
def test_the_package_restores():
    comm = weft.Communicator()
    if not weft.is_replacement():
        comm.barrier()
        if comm.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        request, line = comm.all_reduce(np.zeros((2, 3)), async_op=True), sys._getframe().f_lineno
        with pytest.raises(weft.PeerLostError, match=rf"float64\[2, 3\] at .*healing.py:{line}"):
            request.wait()
        survivors = comm.restore()
        assert survivors.old_ranks == [0, -1, 2]
        comm = survivors.comm
    comm.all_reduce(count := np.array([comm.rank * weft.is_replacement(), 1]))
    assert count.tolist() == [1, 3]


@as_job(3, options=["--respawn", "10"])
def test_subgroups_are_made_afresh_after_the_host_of_the_store_is_replaced():
    dist.init_process_group("weft", timeout=timedelta(seconds=60))
    pair = dist.new_group([0, 1])
    if not weft.is_replacement():
        dist.barrier()
        if dist.get_rank() == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(DistBackendError):
            total(pair if dist.get_rank() == 1 else None)
        weft.torch.restore()
        pair = dist.new_group([0, 1])
    assert dist.get_rank() == 2 or total(pair) == 2
    assert total() == 3
    dist.destroy_process_group()


@on_ranks(2)
def test_restore_is_refused_with_a_store_of_the_scripts_own(place):
    with place.group(), pytest.raises(ValueError, match="a replacement could not find"):
        weft.torch.restore()


@on_each_device
def test_the_example_ends_with_the_weights_of_an_undisturbed_run(kind):
    def weights(*losses):
        job = weft_run(
            3,
            HEAL,
            "--device",
            kind,
            "--steps",
            "8",
            "--lose",
            *losses,
            options=["--respawn", "10"],
            timeout=300,
        )
        assert job.stderr.count("replacing rank") == len(losses)
        return re.findall(r"weights (\w+) after step 8", job.stdout)

    undisturbed = weights()
    assert len(undisturbed) == 3
    assert weights("2@3", "0@5") == undisturbed


@as_job(3, options=["--respawn", "10"])
def test_a_rank_that_hangs_in_a_subgroup_is_replaced_without_a_second_deadline():
    comm = weft.Communicator(timeout=float("inf"))
    if not weft.is_replacement():
        pair = comm.split(comm.rank // 2)
        pair.set_timeout(2)
        if comm.rank == 1:
            signal.pause()
        with pytest.raises(weft.Error):
            (pair if comm.rank == 0 else comm).barrier()
        survivors = comm.restore()
        assert survivors.old_ranks == [0, -1, 2]
        comm = survivors.comm
    comm.barrier()
