import pytest
import torch
import torch.distributed as dist
from ranks import needs_gpu, on_each_device, on_ranks
from torch.testing import assert_close

from weft.torch import deep_ep, moe

RANKS, EXPERTS, TOP_K, HIDDEN = 3, 6, 4, 200
LOCAL = EXPERTS // RANKS


def inputs_of(rank, device, dtype=torch.float32, seed=0, equal=False):
    """Rank 1 has no tokens. The ids have -1 and repeats among them."""
    random = torch.Generator().manual_seed(RANKS * seed + rank)
    tokens = 9 if equal else (11, 0, 6)[rank]
    x, probe = torch.randn(2, tokens, HIDDEN, generator=random).to(device, dtype)
    ids = torch.randint(-1, EXPERTS, (tokens, TOP_K), generator=random).to(device)
    return x, ids, torch.rand(tokens, TOP_K, generator=random).to(device), probe


def expert(ids, rows):
    return torch.sin(rows * (ids[:, None] + 1))


def dense_layer(x, ids, weights):
    return sum((weights[:, k] * (ids[:, k] >= 0))[:, None] * expert(ids[:, k], x) for k in range(TOP_K))


def layer_by_expert(x, ids, weights, **options):
    rows, _, handle = moe.dispatch(x, ids, EXPERTS, **options)
    numbers = torch.arange(rows.shape[0], device=x.device)
    local_ids = (numbers[:, None] >= handle.offsets[1:]).sum(1)
    return moe.combine(expert(local_ids + LOCAL * dist.get_rank(), rows), weights, handle)


def layer_by_rank(x, ids, weights, **options):
    rows, _, handle = moe.dispatch(x, ids, EXPERTS, layout="rank", weights=weights, **options)
    global_ids = (handle.expert_ids + LOCAL * dist.get_rank()).where(handle.expert_ids >= 0, -1)
    return moe.combine(dense_layer(rows, global_ids, handle.weights), None, handle)


def check_with_gradients(layer, place, device):
    x, ids, weights, probe = inputs_of(place.rank, device)
    leaves = x.requires_grad_(), weights.requires_grad_()
    ours, theirs = layer(x, ids, weights), dense_layer(x, ids, weights)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y, leaves, probe) for y in (ours, theirs)), rtol=1e-4, atol=1e-4)


@on_each_device
@on_ranks(RANKS)
def test_a_layer_and_its_gradients_match_the_dense_one(place, kind):
    device = place.device(kind)
    with place.group():
        for layer, options in [
            (layer_by_expert, {}),
            (layer_by_expert, {"alignment": 8}),
            (layer_by_expert, {"capacity": 64, "alignment": 4}),
            (layer_by_expert, {"expert_capacity": 17}),
            (layer_by_rank, {}),
            (layer_by_rank, {"capacity": 20}),
        ]:
            check_with_gradients(lambda *inputs: layer(*inputs, **options), place, device)  # noqa: B023


@on_each_device
@on_ranks(RANKS)
def test_torch_compile_keeps_the_calls_in_one_graph(place, kind):
    device = place.device(kind)
    with place.group(), torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for layer, options in [(layer_by_expert, {}), (layer_by_rank, {"capacity": 20})]:
            torch._dynamo.reset()
            compiled = torch.compile(
                layer, fullgraph=True, backend="inductor" if kind == "cuda" else "aot_eager"
            )
            check_with_gradients(lambda *inputs: compiled(*inputs, **options), place, device)  # noqa: B023


@on_each_device
@on_ranks(RANKS)
def test_rows_are_in_order_and_sums_are_rounded_once(place, kind):
    device = place.device(kind)
    with place.group():
        everyone = [inputs_of(rank, device, torch.bfloat16) for rank in range(RANKS)]
        x, ids, weights, _ = everyone[place.rank]
        rows, counts, handle = moe.start_dispatch(x, ids.int(), EXPERTS, max_blocks=1).wait()
        moe.dispatch(x[:1], ids[:1], EXPERTS)
        mine = range(LOCAL * place.rank, LOCAL * (place.rank + 1))
        parts = [torch.cat([x[(ids == number).any(1)] for x, ids, _, _ in everyone]) for number in mine]
        assert torch.equal(rows, torch.cat(parts))
        assert counts.device == x.device and counts.tolist() == [len(part) for part in parts]
        assert torch.equal(moe.dispatch(-x, handle)[0], -rows)

        total = torch.zeros_like(x, dtype=torch.float32)
        for k in range(TOP_K):
            total += x * (weights[:, k] * (ids[:, k] >= 0))[:, None]
        assert torch.equal(moe.start_combine(rows, weights, handle).wait(), total.bfloat16())


@on_each_device
@on_ranks(RANKS)
def test_fp8_is_cast_on_the_way_or_given(place, kind):
    device = place.device(kind)
    with place.group():
        x, ids, _, _ = inputs_of(place.rank, "cpu", torch.bfloat16)
        groups = x.float().split(128, 1)
        largest = [group.abs().amax(1, keepdim=True).clamp(1e-4) for group in groups]
        values = torch.cat([g * torch.tensor(448.0).div(m) for g, m in zip(groups, largest, strict=True)], 1)
        scales = torch.cat(largest, 1).div(torch.tensor([448.0, 448.0])).to(device)
        ids = ids.to(device)
        cast, _, cast_handle = moe.dispatch(x.to(device), ids, EXPERTS, fp8=True)
        given, _, handle = moe.dispatch(
            values.to(torch.float8_e4m3fn).to(device), ids, EXPERTS, scales=scales
        )
        assert cast.dtype == torch.float8_e4m3fn and len(cast) > 0
        assert torch.equal(cast.view(torch.uint8), given.view(torch.uint8))
        assert torch.equal(cast_handle.scales, handle.scales)


@needs_gpu
@on_ranks(RANKS)
def test_a_graph_replays_with_new_routing(place):
    device = place.device("cuda")
    with place.group(device_id=device):
        inputs = inputs_of(place.rank, device, equal=True)[:3]
        layer_by_expert(*inputs, capacity=128)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = layer_by_expert(*inputs, capacity=128)
        for seed in (1, 2):
            torch._foreach_copy_(inputs, inputs_of(place.rank, device, seed=seed, equal=True)[:3])
            graph.replay()
            assert_close(y, dense_layer(*inputs))


@on_ranks(RANKS)
def test_mistakes_are_named(place):
    with place.group():
        x, ids, weights, _ = inputs_of(place.rank, "cpu", equal=True)
        rows, _, handle = moe.dispatch(x, ids, EXPERTS)
        gloo = dist.new_group(backend="gloo")
        for words, call in {
            "cannot be divided": lambda: moe.dispatch(x, ids, 7),
            "must have 9": lambda: moe.dispatch(x, ids[:2], EXPERTS),
            "int32 or int64": lambda: moe.dispatch(x, ids.float(), EXPERTS),
            "capacity is 0": lambda: moe.dispatch(x, ids, EXPERTS, capacity=0),
            "combine takes them": lambda: moe.dispatch(x, ids, EXPERTS, weights=weights),
            "have a gradient": lambda: moe.dispatch(x.clone().requires_grad_(), ids, EXPERTS, fp8=True),
            "need their scales": lambda: moe.dispatch(x.to(torch.float8_e4m3fn), ids, EXPERTS),
            "not Weft": lambda: moe.dispatch(x, ids, EXPERTS, gloo),
            "expert_outputs has": lambda: moe.combine(rows[1:], weights, handle),
            "not torch.float64": lambda: moe.combine(rows.double(), weights, handle),
        }.items():
            with pytest.raises(ValueError, match=words):
                call()
        with pytest.raises(
            dist.DistBackendError, match=r"rank 2 .* 27 rows, but the capacity is 26.* expert 5"
        ):
            moe.dispatch(x, torch.full_like(ids, 5), EXPERTS, capacity=26)


@on_each_device
@on_ranks(RANKS)
def test_deep_eps_buffer_serves_a_layer_as_megatron_calls_it(place, kind):
    device = place.device(kind)
    with place.group("gloo"):
        deep_ep.install()
        from deep_ep import Buffer
        from deep_ep.utils import EventHandle, EventOverlap

        buffer = Buffer(
            dist.group.WORLD, Buffer.get_dispatch_config(RANKS).get_nvl_buffer_size_hint(400, RANKS)
        )
        x, ids, weights, _ = inputs_of(place.rank, device)
        manner = {"async_finish": True, "allocate_on_comm_stream": True}
        *layout, event = buffer.get_dispatch_layout(ids, EXPERTS, EventOverlap(EventHandle()), **manner)
        per_rank, per_host, per_expert, in_rank = layout
        rows, row_ids, row_weights, counts, handle, event = buffer.dispatch(
            x, None, per_rank, per_host, in_rank, per_expert, ids, weights, previous_event=event, **manner
        )
        event.current_stream_wait()
        assert counts == [int((row_ids == number).any(1).sum()) for number in range(LOCAL)]
        outputs = dense_layer(rows, (row_ids + LOCAL * place.rank).where(row_ids >= 0, -1), row_weights)
        y, returned_weights, event = buffer.combine(outputs, handle, row_weights, **manner)
        event.current_stream_wait()
        assert_close(y, dense_layer(x, ids, weights))
        assert torch.equal(returned_weights, weights * (ids >= 0))
        assert torch.equal(buffer.dispatch(x, handle)[0], rows)
        with pytest.raises(NotImplementedError, match="bias"):
            buffer.combine(outputs, handle, bias=x)
        with pytest.raises(AttributeError, match="get_local_buffer_tensor"):
            buffer.get_local_buffer_tensor(torch.float32)


@on_each_device
@on_ranks(RANKS)
def test_deep_eps_low_latency_mode_gives_each_expert_its_room(place, kind):
    device = place.device(kind)
    with place.group():
        buffer = deep_ep.Buffer(dist.group.WORLD, low_latency_mode=True)
        everyone = [inputs_of(rank, device, torch.bfloat16) for rank in range(RANKS)]
        x, ids, weights, _ = everyone[place.rank]
        refilled = x.clone()
        rows, counts, handle, _, hook = buffer.low_latency_dispatch(
            refilled, ids, 12, EXPERTS, use_fp8=False, return_recv_hook=True
        )
        refilled.zero_()
        hook()
        assert rows.shape == (LOCAL, 12 * RANKS, HIDDEN)
        for number, count in enumerate(counts.tolist()):
            chosen = [
                (ids == LOCAL * place.rank + number).any(1).nonzero().flatten() for _, ids, _, _ in everyone
            ]
            assert handle[0][number, :count].tolist() == torch.cat(chosen).tolist()
            assert (handle[1][number] & 0xFFFFFFFF).tolist() == [len(tokens) for tokens in chosen]
        buffer.get_next_low_latency_combine_buffer(handle).copy_(rows)
        y, _, _ = buffer.low_latency_combine(rows * 0, ids, weights, handle, zero_copy=True)
        assert_close(y, (x * (weights * (ids >= 0)).sum(1, keepdim=True)).bfloat16())
        masked = ids.where(torch.arange(TOP_K, device=device) > 0, -1)
        outputs = rows.clone()
        y, _, hook = buffer.low_latency_combine(outputs, masked, weights, handle, return_recv_hook=True)
        outputs.zero_()
        hook()
        assert_close(y, (x * (weights * (masked >= 0)).sum(1, keepdim=True)).bfloat16())

        (values, scales), _, _, _, _ = buffer.low_latency_dispatch(x, ids, 12, EXPERTS, round_scale=True)
        restored = values.float() * scales.repeat_interleave(128, 2)[..., :HIDDEN]
        assert_close(restored[0, : counts[0]], rows[0, : counts[0]].float(), rtol=0.07, atol=1e-4)


@on_ranks(RANKS)
def test_a_buffer_on_some_ranks_leaves_later_groups_their_names(place):
    with place.group("gloo"):
        stage = dist.new_group([0, 2])
        if place.rank != 1:
            deep_ep.Buffer(stage)
        counts = [None] * RANKS
        dist.all_gather_object(counts, dist.get_pg_count())  # which names the next group
        assert counts == [2] * RANKS


@on_ranks(RANKS)
def test_a_gradient_has_a_gradient(place):
    with place.group():
        x, ids, weights, probe = inputs_of(place.rank, "cpu", equal=True)

        def of_the_penalty(layer):
            (gradient,) = torch.autograd.grad(layer(x, ids, weights), x, probe, create_graph=True)
            return torch.autograd.grad(gradient.square().sum(), x)

        x.requires_grad_()
        assert_close(of_the_penalty(layer_by_expert), of_the_penalty(dense_layer), rtol=1e-3, atol=1e-2)


@on_ranks(1)
def test_only_real_floats_are_cast(place):
    with place.group(), pytest.raises(ValueError, match="not torch.complex64"):
        moe.dispatch(torch.zeros(1, 128, dtype=torch.complex64), torch.zeros(1, 1).long(), 1, fp8=True)
