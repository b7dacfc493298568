import importlib

import pytest
import torch
import torch.distributed as dist
from common import Trainer, blocks_of, transformer
from ranks import Ranks, needs_gpu, on_each_device, on_ranks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import weft.torch
from weft.torch.compression import compress, sum_in_float32

RANKS, HIDDEN = 3, 200


def random(seed, device, *shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


def plain_norm(total, weight, gemma):
    return torch.nn.functional.rms_norm(total, (HIDDEN,), weight + gemma, eps=1e-6)


def check_norm_with_gradients(fused, place, device, gemma=False, has_residual=True):
    parts = [random(rank, device, 2, 5, HIDDEN).requires_grad_() for rank in range(RANKS)]
    residual, weight = (
        random(7, device, 2, 5, HIDDEN).requires_grad_(),
        random(8, device, HIDDEN).requires_grad_(),
    )
    ours = fused(parts[place.rank], residual if has_residual else None, weight, gemma=gemma)
    total = sum(parts) + residual * has_residual
    theirs = plain_norm(total, weight, gemma), total
    assert_close(ours, theirs)
    leaves = [parts[place.rank], weight, *[residual] * has_residual]
    probes = [random(seed, device, 2, 5, HIDDEN) for seed in (9, 10)]
    assert_close(
        *(torch.autograd.grad(pair, leaves, probes) for pair in (ours, theirs)), rtol=1e-4, atol=1e-4
    )


@on_each_device
@on_ranks(RANKS)
def test_the_norm_and_its_gradients_match_pytorchs(place, kind):
    device = place.device(kind)
    with place.group():
        check_norm_with_gradients(weft.torch.all_reduce_rms_norm, place, device)
        check_norm_with_gradients(
            weft.torch.all_reduce_rms_norm, place, device, gemma=True, has_residual=False
        )


@on_each_device
@on_ranks(RANKS)
def test_the_compiler_keeps_the_norm_in_one_graph(place, kind):
    device = place.device(kind)
    with place.group():
        compiled = torch.compile(weft.torch.all_reduce_rms_norm, fullgraph=True, backend="aot_eager")
        check_norm_with_gradients(compiled, place, device)
    torch.compiler.reset()


@on_each_device
@on_ranks(RANKS)
def test_a_rows_bits_do_not_depend_on_its_batch_and_can_be_cast(place, kind):
    device = place.device(kind)
    x, residual, weight = (
        random(seed, device, *shape, dtype=torch.bfloat16)
        for seed, shape in ((place.rank, (600, 4096)), (7, (600, 4096)), (8, (4096,)))
    )
    with place.group():
        whole, _ = weft.torch.all_reduce_rms_norm(x, residual, weight)
        for rows in (slice(5, 6), slice(3, 40), slice(0, 600, 2)):
            assert torch.equal(
                weft.torch.all_reduce_rms_norm(x[rows], residual[rows], weight)[0], whole[rows]
            )
        cast, _, scales = weft.torch.all_reduce_rms_norm(x[:9], residual[:9], weight, fp8=True)
        assert_close(
            cast.float() * scales.repeat_interleave(128, 1), whole[:9].float(), rtol=1 / 15, atol=1e-3
        )


@needs_gpu
@on_ranks(RANKS)
def test_a_graph_replays_the_norm(place):
    device = place.device("cuda")
    x, weight = torch.zeros(4, HIDDEN, device=device), random(8, device, HIDDEN)
    with place.group(device_id=device):
        weft.torch.all_reduce_rms_norm(x, None, weight)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            normed, _ = weft.torch.all_reduce_rms_norm(x, None, weight)
        for turn in range(3):
            parts = [random(turn * RANKS + rank, device, 4, HIDDEN) for rank in range(RANKS)]
            x.copy_(parts[place.rank])
            graph.replay()
            assert_close(normed, plain_norm(sum(parts), weight, False))


@on_ranks(1)
def test_wrong_arguments_are_named(place):
    x = torch.ones(2, 8)
    with place.group():
        with pytest.raises(ValueError, match=r"weight has the shape \(4,\)"):
            weft.torch.all_reduce_rms_norm(x, x, torch.ones(4))
        with pytest.raises(TypeError, match=r"residual holds torch\.float16"):
            weft.torch.all_reduce_rms_norm(x, x.half(), x[0])
        with pytest.raises(ValueError, match="no gradient"):
            weft.torch.all_reduce_rms_norm(x, x, torch.ones(8, requires_grad=True), fp8=True)
        with pytest.raises(TypeError, match="cannot go to a tensor of Half"):
            weft.torch.all_reduce(x, out=x.half())
        with pytest.raises(ValueError, match="feedback must be"):
            weft.torch.all_reduce(x, wire="int8", feedback=x[0])
        with pytest.raises(ValueError, match="sharded by fully_shard"):
            compress(torch.nn.Linear(2, 2), "int8")


@on_each_device
@on_ranks(RANKS)
def test_a_wider_output_is_never_rounded(place, kind):
    device = place.device(kind)
    mine = torch.full((RANKS * 5,), 1.0 if place.rank else 1024.0, dtype=torch.bfloat16, device=device)
    part, whole = torch.zeros(5, device=device), torch.zeros(RANKS * 5, device=device)
    with place.group():
        weft.torch.reduce_scatter(part, mine)
        weft.torch.all_reduce(mine, dist.ReduceOp.AVG, async_op=True, out=whole).wait()
        assert part.tolist() == [1026] * 5
        assert whole.tolist() == [342] * RANKS * 5


@on_each_device
@on_ranks(RANKS)
def test_a_rank_writes_to_its_peers_tensors(place, kind):
    device = place.device(kind)
    with place.group():
        rank, parts = weft.torch.peer_tensors((RANKS, 2), dtype=torch.int32, device=kind)
        assert rank == place.rank
        for owner, part in enumerate(parts):
            part[rank] = 10 * owner + rank
        dist.all_reduce(torch.zeros(1, device=device))
        assert parts[rank].tolist() == [[10 * rank + source] * 2 for source in range(RANKS)]
        dist.barrier()


@on_each_device
@on_ranks(RANKS)
def test_fsdp_sums_narrow_gradients_without_rounding(place, kind):
    device = place.device(kind)
    with place.group():
        layer = torch.nn.Linear(4, RANKS, bias=False, device=device)
        fully_shard(
            layer, mesh=init_device_mesh(kind, (RANKS,)), mp_policy=MixedPrecisionPolicy(torch.bfloat16)
        )
        sum_in_float32(layer)
        for _ in range(2):
            layer.zero_grad()
            layer(torch.full((1, 4), 1.0 if place.rank else 2048.0, device=device)).sum().backward()
            assert_close(layer.weight.grad.to_local(), torch.full((1, 4), 2050 / 3, device=device))


@pytest.fixture(scope="module")
def hosts():
    pool = Ranks(
        lambda rank: {
            "WEFT_HOST_ID": str(rank // 2),
            "UCX_NET_DEVICES": "lo",
            "WEFT_NCCL": "0",
            "WEFT_ALGORITHM": "packed",
        }
    )
    yield pool
    pool.close()


def mean_gradient(place, kind, shards, wire, error_feedback):
    """Over eight steps on one batch, with the weights left alone."""
    device = place.device(kind)
    with place.group():
        model = transformer(device)
        if shards:
            mesh = init_device_mesh(kind, (place.size,))
            for module in (*blocks_of(model), model):
                fully_shard(module, mesh=mesh)
        else:
            model = DistributedDataParallel(model)
        if wire:
            compress(model, wire, error_feedback=error_feedback)
        trainer, gradients = Trainer(model, device, place.rank, place.size), []
        trainer.optimizer.step = lambda: gradients.append(
            torch.cat([(p.grad.to_local() if shards else p.grad).flatten().cpu() for p in model.parameters()])
        )
        for _ in range(8):
            trainer.step(0)
        return torch.stack(gradients).mean(0).numpy()


@on_each_device
@pytest.mark.parametrize("shards", [False, True], ids=["ddp", "fsdp"])
def test_feedback_cancels_the_error_of_compressed_gradients(hosts, kind, shards):
    exact, without, fed_back = (
        torch.from_numpy(
            hosts.run(4, mean_gradient, kind=kind, shards=shards, wire=wire, error_feedback=feeds)[0]
        )
        for wire, feeds in ((None, False), ("int8", False), ("int8", True))
    )
    error = (without - exact).norm()
    assert 0.001 < error / exact.norm() < 0.013
    assert (fed_back - exact).norm() < error / 3


def final_loss(place, example):
    with place.group():
        return importlib.import_module(example).train(place.device("cpu"), 50)[-1]


def test_the_example_learns_as_well_with_int8(hosts):
    plain, compressed = (hosts.run(4, final_loss, example=name)[0] for name in ("ddp", "compressed"))
    print(f"final loss {plain:.5f}, and with int8 {compressed:.5f}")
    assert compressed != plain
    assert compressed == pytest.approx(plain, rel=0.01)
