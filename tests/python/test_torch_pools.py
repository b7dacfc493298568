"""PyTorch's allocator hooks. A staged call gives the same bits, so these also count the shared segments."""

import os
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from launch import has_gpu
from ranks import needs_gpu, on_each_device, on_ranks
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

COUNT = 3 << 20  # of float32: enough for a segment of its own, and for the kernels that skip staging


def backend_of(device):
    return dist.group.WORLD._get_backend(device)


def empty_in(pool, device, count=COUNT):
    with torch.cuda.use_mem_pool(pool):
        return torch.empty(count, device=device)


def check_collectives(place, tensor):
    """Each element has a value of its own, so that the wrong place in a peer's memory shows."""
    tensor = tensor[:COUNT]
    pattern = torch.arange(COUNT, device=tensor.device).remainder(4099).float()
    total = pattern * place.size + sum(range(place.size))
    mine = tensor.chunk(place.size)[place.rank]
    tensor.copy_(pattern + place.rank)
    dist.all_reduce(tensor)
    assert tensor.equal(total)
    tensor.copy_(pattern + place.rank)
    dist.reduce_scatter_tensor(mine, tensor)
    dist.all_gather_into_tensor(tensor, mine)
    assert tensor.equal(total)


@on_ranks(2)
def test_cpu_tensors_have_no_pool(place):
    cpu = torch.device("cpu")
    with place.group():
        backend = backend_of(cpu)
        assert not backend.supports_tensor_alloc(cpu)
        assert backend.supports_tensor_alloc(torch.device("cuda", 0)) == torch.cuda.is_available()
        check_collectives(place, backend.allocate_tensor(COUNT, dtype=torch.float32, device=cpu))
        if not has_gpu():
            with pytest.raises(RuntimeError, match="no usable GPU"):
                _ = backend.mem_allocator


@needs_gpu
@pytest.mark.parametrize(("symm", "is_bound"), [(True, True), (False, True), (True, False)])
@on_ranks(3)
def test_a_registered_pool_is_shared_as_it_grows(place, symm, is_bound):
    device = place.device("cuda")
    with place.group(device_id=device if is_bound else None):
        backend = backend_of(device)
        pool = torch.cuda.MemPool(backend.mem_allocator)
        first = empty_in(pool, device)
        backend.register_mem_pool(pool, symm=symm)
        assert not (symm and is_bound) or backend._count_shared_segments() == 1
        check_collectives(place, first)
        assert backend._count_shared_segments() == 1
        second = empty_in(pool, device)
        check_collectives(place, second)
        assert backend._count_shared_segments() == 2

        backend.deregister_mem_pool(pool)
        with pytest.raises(ValueError, match="not registered"):
            backend.deregister_mem_pool(pool)
        check_collectives(place, first)
        backend.register_mem_pool(pool, symm=symm)
        check_collectives(place, second)
        assert backend._count_shared_segments() == 2


@needs_gpu
@on_ranks(3)
def test_ranks_whose_pools_differ_get_right_results(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        backend = backend_of(device)
        pool = torch.cuda.MemPool(backend.mem_allocator)
        tensors = [empty_in(pool, device, COUNT * (1 + place.rank)) for _ in range(2 + place.rank)]
        backend.register_mem_pool(pool, symm=True)
        assert backend._count_shared_segments() == 2
        check_collectives(place, tensors[0][-COUNT:])  # a pair, at different offsets
        check_collectives(place, tensors[place.rank % 2])  # different pairs
        check_collectives(place, tensors[-1])  # some have no pair
        check_collectives(place, tensors[0] if place.rank else torch.empty(COUNT, device=device))


@needs_gpu
@pytest.mark.parametrize("way", ["allocate_tensor", "register_mem_pool"])
@on_ranks(3)
def test_one_rank_alone_may_use_a_pool(place, way):
    device = place.device("cuda")
    with place.group(device_id=device):
        backend = backend_of(device)
        tensor = torch.empty(COUNT, device=device)
        if place.rank == 1 and way == "allocate_tensor":
            tensor = backend.allocate_tensor(COUNT, dtype=torch.float32, device=device)
        elif place.rank == 1:
            pool = torch.cuda.MemPool(backend.mem_allocator)
            tensor = empty_in(pool, device)
            backend.register_mem_pool(pool)
        check_collectives(place, tensor)
        assert backend._count_shared_segments() == 0


@needs_gpu
@on_ranks(2)
def test_memory_at_the_address_of_a_freed_segment_is_not_taken_for_it(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        backend = backend_of(device)
        for is_registered in (True, False, True):
            pool = torch.cuda.MemPool(backend.mem_allocator)
            tensor = empty_in(pool, device)
            if is_registered:
                backend.register_mem_pool(pool, symm=True)
            check_collectives(place, tensor)
            assert backend._count_shared_segments() == is_registered
            del tensor, pool


@needs_gpu
@on_ranks(2)
def test_allocate_tensor_settles_and_its_pool_ends_with_the_group(place):
    device = place.device("cuda")
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()
    with place.group(device_id=device):
        backend, store = backend_of(device), dist.distributed_c10d._get_default_store()
        for step in range(60):
            if step == 35:
                keys = store.num_keys()
            dist.all_reduce(backend.allocate_tensor(COUNT, dtype=torch.float32, device=device))
            torch.cuda.synchronize()
        assert store.num_keys() == keys
        assert backend._count_shared_segments() == 1
    assert torch.cuda.memory_reserved() <= reserved


@needs_gpu
@on_ranks(2)
def test_a_graph_uses_shared_tensors_and_keeps_its_own(place):
    device = place.device("cuda")
    stream = torch.cuda.Stream()  # the allocator keeps each stream's blocks apart
    with place.group(device_id=device), torch.cuda.stream(stream):
        backend = backend_of(device)
        shared = backend.allocate_tensor(COUNT, dtype=torch.float32, device=device)
        check_collectives(place, shared)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            scratch = backend.allocate_tensor(COUNT, dtype=torch.float32, device=device).copy_(shared)
            dist.all_reduce(scratch)
            dist.all_reduce(shared.add_(scratch))
            del scratch
        later = backend.allocate_tensor(COUNT, dtype=torch.float32, device=device).fill_(7)
        shared.fill_(1)
        graph.replay()
        assert shared.eq(6).all() and later.eq(7).all()


@needs_gpu
@on_ranks(2)
def test_allocate_tensor_takes_the_caches_memory_when_there_is_no_other(place):
    device = place.device("cuda")
    gib = 1 << 30
    with place.group(device_id=device):
        torch.cuda.empty_cache()
        limit = torch.cuda.memory_reserved() + 1.5 * gib
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
        try:
            if place.rank == 0:
                torch.empty(gib, dtype=torch.uint8, device=device)
            tensor = backend_of(device).allocate_tensor(gib // 4, dtype=torch.float32, device=device)
            check_collectives(place, tensor)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)


def train(place, device, style, pooled):
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(1024, 1024, device=device) for _ in range(5)))
    with mock.patch.dict(os.environ, DDP_DISABLE_COMM_MEM="0" if pooled else "1"):
        if style == "ddp":
            model = DistributedDataParallel(model, bucket_cap_mb=4)
        else:
            mesh = DeviceMesh.from_group(dist.group.WORLD, device.type, mesh_dim_names=("pooled",))
            for module in (*model, model):
                fully_shard(module, mesh=mesh).set_allocate_memory_from_process_group_for_comm(pooled)
        optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
        torch.manual_seed(1 + place.rank)
        losses = []
        for _ in range(6):
            loss = (model(torch.randn(8, 1024, device=device)) - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    return losses


@on_each_device
@pytest.mark.parametrize("style", ["ddp", "fsdp"])
@on_ranks(2)
def test_training_with_the_pool_gives_the_same_bits(place, style, kind):
    device = place.device(kind)
    with place.group():
        staged = train(place, device, style, pooled=False)
        assert backend_of(device)._count_shared_segments() == 0
        assert train(place, device, style, pooled=True) == staged
        assert staged[-1] < staged[0]
        assert (backend_of(device)._count_shared_segments() > 0) == (kind == "cuda")
