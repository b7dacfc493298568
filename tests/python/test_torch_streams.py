"""NCCL's rules for streams, which training code counts on."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import needs_gpu, on_ranks

import weft.torch

pytestmark = needs_gpu


def keep_stream_busy():
    torch.cuda._sleep(200_000_000)  # cycles: about 0.1 s


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(2)
def test_a_call_comes_between_the_current_streams_kernels(place, async_op):
    device = place.device("cuda")
    with place.group(device_id=device), torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1 << 20, device=device)
        for _ in range(1 + place.rank):
            keep_stream_busy()
        work = dist.all_reduce(tensor.fill_(1), async_op=async_op)
        if async_op:
            work.wait()
        assert (tensor * 2).eq(4).all()


@on_ranks(2)
def test_computation_goes_on_beside_an_asynchronous_call(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        tensor, other = torch.ones(2, 1 << 20, device=device)
        other.add_(1).sum().item()  # loading a kernel waits for the whole device
        signal = torch.zeros(1)
        if place.rank == 1:
            dist.recv(signal, 0)
        work = dist.all_reduce(tensor, async_op=True)
        if place.rank == 0:
            assert other.add_(1).sum().item() == 3 << 20
            assert not work.is_completed()
            dist.send(signal, 1)
        work.wait(timedelta(seconds=30))
        assert work.is_completed() and tensor.eq(2).all()


@on_ranks(2)
def test_a_dropped_input_is_not_reused_too_early(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        out = torch.zeros(2 << 20, device=device)
        if place.rank == 1:
            keep_stream_busy()
        dist.all_reduce(torch.ones(1, device=device), async_op=True)  # holds up rank 0's side stream
        dist.all_gather_into_tensor(out, torch.full((1 << 20,), 1.0, device=device), async_op=True)
        torch.full((1 << 20,), -1.0, device=device)
        dist.barrier()
        assert out.eq(1).all()


@on_ranks(2)
def test_a_future_orders_its_callback(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        tensor = torch.ones(1 << 20, device=device)
        (tensor * 3).sum().item()
        if place.rank == 1:
            keep_stream_busy()
        future = dist.all_reduce(tensor, async_op=True).get_future()
        assert future.then(lambda done: done.value()[0] * 3).wait().eq(6).all()


@on_ranks(2)
def test_graph_capture(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        source, received = torch.zeros(2, 1 << 16, device=device)
        parts = list(torch.zeros(2, 1 << 16, device=device))

        def body():
            total = source * 2
            dist.all_reduce(total)
            dist.all_gather(parts, total + place.rank, async_op=True).wait()
            peer = 1 - place.rank
            for work in dist.batch_isend_irecv(
                [dist.P2POp(dist.isend, parts[place.rank], peer), dist.P2POp(dist.irecv, received, peer)]
            ):
                work.wait()

        body()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            body()
        for value in (1, 5, 9):
            source.fill_(value)
            graph.replay()
            assert received.eq(4 * value + 1 - place.rank).all()


@on_ranks(2)
def test_when_raising_a_failure_that_nobody_has_seen_comes_at_the_end(place):
    device = place.device("cuda")
    with place.group(device_id=device, pg_options=weft.torch.options(on_failure="raise")):
        tensor = torch.ones(3 if place.rank == 1 else 4, device=device)
        dist.all_reduce(tensor)
        assert tensor.isnan().all()
        with pytest.raises(dist.DistBackendError, match="count=3"):
            dist.destroy_process_group()
