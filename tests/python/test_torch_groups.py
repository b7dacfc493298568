"""Groups, futures, failures and forks."""

import contextlib
import copy
import ctypes
import gc
import os
import signal
import sys
import threading
import time
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from launch import run, weft_run
from ranks import on_each_device, on_ranks
from torch.distributed import DistBackendError
from torch.distributed.device_mesh import init_device_mesh

import weft
import weft.torch

SHORT, LONG = timedelta(seconds=0.5), timedelta(seconds=60)
BEYOND_SHORT = 2


def members(group, device="cpu"):
    ranks = torch.empty(dist.get_world_size(group), dtype=torch.int64, device=device)
    dist.all_gather_into_tensor(ranks, torch.tensor([dist.get_rank()], device=device), group)
    return ranks.tolist()


@on_each_device
@on_ranks(4)
def test_subgroups_and_meshes(place, kind):
    device = place.device(kind)
    with place.group(device_id=device if kind == "cuda" else None):
        if kind == "cuda" and place.rank < 2:  # with a device_id, the others need not take part
            (dist.recv if place.rank else dist.send)(
                word := torch.full((1,), 5 + place.rank, device=device), 1 - place.rank
            )
            assert word.item() == 5
        some = dist.new_group([1, 3])
        assert place.rank % 2 == 0 or members(some, device) == [1, 3]
        mesh = init_device_mesh(kind, (2, 2))
        assert members(mesh.get_group(0), device) == [place.rank % 2, place.rank % 2 + 2]
        assert members(mesh.get_group(1), device) == [place.rank & 2, (place.rank & 2) + 1]


@on_ranks(3)
def test_split(place):
    with place.group():
        # torch.distributed.split_group, which calls this, refuses to work without a GPU.
        part = dist.group.WORLD.split_group(
            [0, 2], group_name="ends", opts=weft.torch.options(reproducible=True)
        )
        if place.rank == 1:
            assert part is None
        else:
            part.allreduce([total := torch.tensor([place.rank + 1])]).wait()
            assert (part.rank(), part.size(), total.item()) == (place.rank // 2, 2, 4)
            part.shutdown()


@on_ranks(2)
def test_a_splits_members_may_differ_on_its_name(place):
    """PyTorch's name counts the groups that each rank is in, so one earlier new_group is enough for that."""
    with place.group():
        for _ in range(2):
            part = dist.group.WORLD.split_group(
                [0, 1], timeout=timedelta(seconds=10), group_name=f"as rank {place.rank} has it"
            )
            part.allreduce([total := torch.ones(1)]).wait()
            assert total.item() == 2
            part.shutdown()


@on_ranks(2)
def test_split_takes_a_copy_of_the_parents_options(place):
    with place.group(pg_options=weft.torch.options(max_blocks=3)):
        options = copy.deepcopy(dist.group.WORLD._get_backend(torch.device("cpu")).options)
        assert type(options) is type(weft.torch.options())
        part = dist.group.WORLD.split_group([0, 1], group_name="all", opts=options)
        part.allreduce([total := torch.ones(1)]).wait()
        assert total.item() == 2
        part.shutdown()


@on_ranks(2)
def test_options_reach_the_planner(place):
    with place.group(), pytest.raises((ValueError, DistBackendError), match="no-such-plan"):
        dist.all_reduce(
            torch.ones(1), group=dist.new_group(pg_options=weft.torch.options(algorithm="no-such-plan"))
        )


@on_ranks(3)
def test_a_store_may_hold_the_keys_of_earlier_and_failed_starts(place):
    store = dist.FileStore(f"{place.folder}/store", -1)

    def start(seconds):
        timeout = timedelta(seconds=seconds)
        dist.init_process_group("weft", store=store, rank=place.rank, world_size=3, timeout=timeout)

    for late in (None, 0, 2, None):
        if late is not None:
            if place.rank != late:
                with pytest.raises(DistBackendError, match=f"rank {late}"):
                    start(1.5)
                dist.distributed_c10d._world.group_count = 0  # as in a restarted process
                store.set(f"gave up on {late}/{place.rank}", "")
            store.wait([f"gave up on {late}/{rank}" for rank in range(3) if rank != late])
        start(60)
        assert members(None) == [0, 1, 2]
        dist.destroy_process_group()


@on_each_device
@on_ranks(2)
def test_a_callback_may_wait_for_a_collective_of_its_own(place, kind):
    def again(future):
        return dist.all_reduce(future.value()[0] + 1, async_op=True).get_future().wait()[0]

    with place.group():
        for _ in range(20):
            work = dist.all_reduce(torch.ones(3, device=place.device(kind)), async_op=True)
            assert work.get_future().then(again).wait().tolist() == [6] * 3


@on_ranks(2)
def test_a_pending_receive_holds_up_no_other_future(place):
    with place.group():
        word = torch.tensor([place.rank])
        received = dist.irecv(word, 1) if place.rank == 0 else None
        pending = received and received.get_future()
        assert dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()[0] == 2
        if place.rank == 0:
            with pytest.raises(DistBackendError, match="weft:recv has reached its timeout"):
                received.wait(timedelta(milliseconds=20))
            assert not pending.done()
        dist.barrier()
        assert pending.wait()[0] == 1 if place.rank == 0 else dist.send(word, 0) is None


@on_ranks(2)
def test_a_receive_that_nobody_waits_for_has_no_deadline(place):
    with place.group():
        stop = torch.tensor([place.rank])
        dist.group.WORLD.set_timeout(SHORT)
        posted = dist.irecv(stop, 1) if place.rank == 0 else None
        dist.group.WORLD.set_timeout(LONG)
        for _ in range(20):
            assert not (posted and posted.is_completed())
            dist.all_reduce(torch.ones(1), async_op=True).wait()
            time.sleep(BEYOND_SHORT / 20)
        posted.wait() if posted else dist.send(stop, 0)
        assert stop.item() == 1


@pytest.mark.parametrize("way", ["wait", "poll", "future"])
@on_ranks(2)
def test_a_receive_that_is_waited_for_has_one(place, way):
    with place.group():
        group = dist.new_group()
        group.set_timeout(SHORT)
        if place.rank == 0:
            posted = dist.irecv(torch.zeros(1), 1, group)
            while way == "poll" and not posted.is_completed():
                time.sleep(0.01)
            with pytest.raises(DistBackendError, match="rank 1"):
                (posted.get_future() if way == "future" else posted).wait()
            dist.FileStore(f"{place.folder}/aside", -1).set("failed", "")
        dist.FileStore(f"{place.folder}/aside", -1).wait(["failed"])


@on_ranks(2)
def test_shutdown_cancels_idle_receives(place):
    with place.group(seconds=1000):
        posted = [dist.irecv(torch.zeros(1), 1 - place.rank) for _ in range(2)]
        dist.barrier()
    for work in posted:
        with pytest.raises(DistBackendError, match="cancelled"):
            work.wait()


@on_ranks(2)
def test_a_call_or_a_wait_may_have_a_longer_timeout(place):
    def come_late():
        time.sleep(BEYOND_SHORT * place.rank)

    with place.group():
        group = dist.new_group()
        group.set_timeout(SHORT)
        barrier, reduction = dist.BarrierOptions(), dist.AllreduceOptions()
        barrier.timeout = reduction.timeout = LONG
        barrier.asyncOp = False
        come_late()
        group.barrier(barrier).wait()
        come_late()
        group.allreduce([word := torch.ones(1)], reduction).wait()
        come_late()
        (dist.isend(word + 1, 0, group) if place.rank else dist.irecv(word, 1, group)).wait(LONG)
        if place.rank == 0:
            assert word.item() == 3
            with pytest.raises(DistBackendError, match="rank 1"):  # the group's own is back
                dist.barrier(group)
            dist.FileStore(f"{place.folder}/aside", -1).set("failed", "")
        dist.FileStore(f"{place.folder}/aside", -1).wait(["failed"])


@pytest.mark.skipif(not hasattr(dist, "set_timeout"), reason="this PyTorch sets only Gloo's and NCCL's")
@on_ranks(2)
def test_a_breakpoint_outlasts_the_timeout(place):
    debugger = mock.Mock(set_trace=lambda: time.sleep(BEYOND_SHORT))
    with place.group(), mock.patch.object(dist, "_make_distributed_pdb", lambda: debugger):
        dist.barrier()
        dist.set_timeout(SHORT)
        dist.breakpoint()
        assert members(None) == [0, 1]


# Preloaded, it counts how often the backend asks about a request.
COUNTER = """
#include <dlfcn.h>
#include <atomic>
std::atomic<long> looks;
template <class Function> Function* real(const char* name) {
  return (Function*)dlsym(dlopen("libweft.so.0", RTLD_NOW | RTLD_NOLOAD), name);
}
extern "C" long count_looks() { return looks; }
extern "C" int weft_test_for(void* request, double seconds) {
  static const auto call = real<int(void*, double)>("weft_test_for");
  return ++looks, call(request, seconds);
}
"""


def post_many_transfers(count=40_000):
    dist.init_process_group("weft")
    peer = 1 - dist.get_rank()
    words, one = torch.zeros(count, 1), torch.ones(1)
    works = [dist.irecv(word, peer) for word in words]
    dist.barrier()
    works += [dist.isend(one, peer) for _ in words]
    for work in works:
        work.wait()
    assert words.sum() == count
    assert 0 < ctypes.CDLL(None).count_looks() < 100 * len(works)
    dist.destroy_process_group()


def test_outstanding_transfers_cost_linear_work(tmp_path):
    (tmp_path / "counter.cc").write_text(COUNTER)
    run("c++", "-shared", "-fPIC", tmp_path / "counter.cc", "-o", tmp_path / "counter.so")
    weft.torch.options()  # compiles the backend
    code = f"import {__name__} as tests; tests.post_many_transfers()"
    weft_run(
        2,
        "-c",
        code,
        env={"LD_PRELOAD": str(tmp_path / "counter.so"), "PYTHONPATH": os.pathsep.join(sys.path)},
    )


@on_ranks(2)
def test_a_dropped_work_still_delivers(place):
    with place.group():
        parts = [torch.zeros(1 << 20), torch.zeros(1 << 20)]
        dist.all_gather(parts, torch.full((1 << 20,), place.rank + 1.0), async_op=True)
        gc.collect()
        dist.barrier()
        assert [part.unique().tolist() for part in parts] == [[1], [2]]


@on_each_device
@on_ranks(4)
def test_a_mismatch_names_the_global_rank(place, kind):
    with place.group():
        group = dist.new_group([1, 2, 3], pg_options=weft.torch.options(on_failure="raise"))
        if place.rank != 0:
            tensor = torch.ones(3 if place.rank == 3 else 4, device=place.device(kind))
            with pytest.raises(
                DistBackendError, match=r"global rank 3 .* called all_reduce.count=3"
            ) as raised:
                dist.all_reduce(tensor, group=group, async_op=True).wait(timedelta(seconds=30))
            assert raised.value.culprit == 3
        dist.barrier()


@on_each_device
@on_ranks(3)
def test_a_late_rank_is_named_at_the_groups_timeout(place, kind):
    with place.group():
        tensor = torch.ones(1, device=place.device(kind))
        dist.barrier()
        group = dist.new_group(
            timeout=timedelta(seconds=2 if kind == "cpu" else 4),
            pg_options=weft.torch.options(on_failure="raise"),
        )
        dist.all_reduce(tensor, group=group)
        store = dist.FileStore(f"{place.folder}/aside", -1)
        if place.rank != 1:
            with pytest.raises(DistBackendError, match=r"rank 1 .* has not entered"):
                dist.all_reduce(tensor, group=group, async_op=True).get_future().wait()
                dist.barrier(group)  # a CUDA future is complete at once, so the next call raises
            store.set(f"saw {place.rank}", "")
        store.wait(["saw 0", "saw 2"])  # in a barrier, rank 1 would be deadlocked rather than late
        dist.barrier()
        with contextlib.suppress(DistBackendError):
            dist.destroy_process_group(group)


@on_ranks(3, may_die=[2])
def test_a_killed_rank_is_named_in_the_backward_pass(place):
    with place.group():
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        loss = model(torch.ones(4)).sum()
        dist.barrier()
        if place.rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(DistBackendError, match="rank 2"):
            loss.backward()


@on_each_device
@on_ranks(2)
def test_abort_ends_a_wait(place, kind):
    with place.group():
        group = dist.new_group()
        tensor = torch.ones(1, device=place.device(kind))
        dist.all_reduce(tensor, group=group)
        tensor.item()
        dist.barrier()
        if place.rank == 0:
            threading.Timer(0.1, group.abort).start()
            with pytest.raises(DistBackendError, match="rank 0 .*abort"):
                dist.barrier(group)
        dist.barrier()
        dist.distributed_c10d._abort_process_group()


@on_ranks(2)
def test_forked_workers_do_no_harm(place):
    with place.group():
        dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()  # so that every thread runs
        loader = torch.utils.data.DataLoader(
            torch.arange(8), batch_size=2, num_workers=2, multiprocessing_context="fork"
        )
        for index, batch in enumerate(loader):
            dist.all_reduce(batch, async_op=True).wait()
            assert batch.tolist() == [4 * index, 4 * index + 2]

        if (child := os.fork()) == 0:
            try:
                dist.barrier()
            except ValueError as error:
                dist.destroy_process_group()
                gc.collect()
                os._exit(0 if "forked" in str(error) else 2)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert members(None) == [0, 1]


@on_ranks(2)
def test_the_profiler_sees_the_calls(place):
    with place.group(), torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(5))
    assert [event.input_shapes for event in profile.function_events if event.name == "weft:all_reduce"] == [
        [[5]]
    ]


def test_the_package_takes_tensors():
    with weft.Communicator() as comm:
        comm.all_reduce(
            torch.ones(3, dtype=torch.bfloat16), out := torch.zeros(3, dtype=torch.bfloat16), scale=2
        )
        assert out.tolist() == [2] * 3
        with pytest.raises(weft.InvalidArgumentError, match="detach"):
            comm.all_reduce(torch.ones(3, requires_grad=True))
