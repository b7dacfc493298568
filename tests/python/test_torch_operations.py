"""Every operation, against the same arithmetic on one rank."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import on_each_device, on_ranks
from torch.distributed import ReduceOp

pytestmark = on_each_device


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def rows_for(place, kind, length=6, dtype=torch.float32):
    """Row r is rank r's input."""
    values = torch.randint(4, (place.size, length), generator=torch.Generator().manual_seed(length))
    return values.to(place.device(kind), dtype)


def strided(tensor):
    return torch.stack([tensor, tensor], dim=-1)[..., 0]


def unaligned(tensor):
    if tensor.is_cuda or tensor.numel() == 0:  # PyTorch makes no such tensor
        return tensor.clone()
    shifted = torch.frombuffer(bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1)
    return shifted.view(tensor.shape).copy_(tensor)


def finished(collective, async_op, *arguments, **options):
    work = collective(*arguments, async_op=async_op, **options)
    if async_op:
        assert work.wait()


@on_ranks(3)
def test_reductions(place, kind):
    def reduced(rows, op):
        mine = rows[place.rank].clone()
        dist.all_reduce(mine, op)
        return mine

    with place.group():
        for dtype in (
            torch.float64,
            torch.float16,
            torch.bfloat16,
            torch.int8,
            torch.uint8,
            torch.int16,
            torch.int64,
        ):
            rows = rows_for(place, kind, dtype=dtype)
            same(reduced(rows, ReduceOp.SUM), rows.sum(0, dtype=dtype))
            same(reduced(rows, ReduceOp.PRODUCT), rows[0] * rows[1] * rows[2])
            same(reduced(rows, ReduceOp.MIN), rows.amin(0))
            same(reduced(rows, ReduceOp.MAX), rows.amax(0))
            same(reduced(rows * 3, ReduceOp.AVG), rows.sum(0, dtype=dtype))
        same(reduced(rows, ReduceOp.BAND), rows[0] & rows[1] & rows[2])
        same(reduced(rows, ReduceOp.BOR), rows[0] | rows[1] | rows[2])
        same(reduced(rows, ReduceOp.BXOR), rows[0] ^ rows[1] ^ rows[2])

        flags = rows_for(place, kind, 64) > 1
        same(reduced(flags, ReduceOp.SUM).view(torch.uint8), flags.any(0).to(torch.uint8))
        same(reduced(flags, ReduceOp.PRODUCT), flags.all(0))

        rows = rows_for(place, kind)
        same(reduced(rows.to(torch.float8_e4m3fn), ReduceOp.SUM).float(), rows.sum(0))
        same(reduced(rows * 1j, ReduceOp.SUM), rows.sum(0) * 1j)
        for factor in (place.rank / 2, torch.tensor([place.rank / 2], device=rows.device)):
            op = dist._make_nccl_premul_sum(factor)
            same(reduced(rows, op), rows[1] / 2 + rows[2])
            mine, out = rows[place.rank].clone(), rows.new_empty(2)
            dist.reduce_scatter_tensor(out, mine, op)
            same(out, (rows[1] / 2 + rows[2]).chunk(3)[place.rank])
            same(mine, rows[place.rank])


@pytest.mark.parametrize("async_op", [False, True])
@pytest.mark.parametrize("layout", [torch.clone, strided, unaligned])
@on_ranks(3)
def test_collectives(place, kind, async_op, layout):
    rank = place.rank
    with place.group():
        for dtype, length in (
            (torch.float32, 6),
            (torch.int16, 6),
            (torch.float32, 0),
            (torch.int32, 300_000),
        ):
            rows = rows_for(place, kind, length, dtype)
            total = rows.sum(0, dtype=dtype)

            def blank(like):
                return layout(torch.full_like(like, -1))

            finished(dist.all_reduce, async_op, out := layout(rows[rank]), ReduceOp.SUM)
            same(out, total)
            finished(dist.reduce, async_op, out := layout(rows[rank]), 1)
            same(out, total if rank == 1 else rows[rank])
            finished(dist.broadcast, async_op, out := layout(rows[rank]), 2)
            same(out, rows[2])

            mine = layout(rows[rank])
            finished(dist.all_gather, async_op, parts := list(blank(rows)), mine)
            same(torch.stack(parts), rows)
            finished(dist.all_gather_into_tensor, async_op, out := blank(rows), mine)
            same(out, rows)
            finished(dist.gather, async_op, mine, parts := list(blank(rows)) if rank == 1 else None, 1)
            assert rank != 1 or torch.stack(parts).equal(rows)
            finished(dist.scatter, async_op, out := blank(mine), list(layout(rows)) if rank == 1 else None, 1)
            same(out, mine)

            share = total.tensor_split(3)[rank]
            finished(dist.reduce_scatter_tensor, async_op, out := blank(share), mine)
            same(out, share)
            finished(dist.reduce_scatter, async_op, out := blank(share), list(mine.tensor_split(3)))
            same(out, share)
            finished(dist.all_to_all_single, async_op, out := blank(mine), mine)
            same(out, rows.tensor_split(3, dim=1)[rank].flatten())
            finished(dist.barrier, async_op)


@on_ranks(3)
def test_expanded_and_unaligned_tensors(place, kind):
    def expanded(row):
        return row.clone().view(2, 1, 3).expand(4, 2, 5, 3)

    rank, after, before = place.rank, (place.rank + 1) % 3, (place.rank - 1) % 3
    with place.group():
        rows = rows_for(place, kind)
        rows[1, 0] = torch.nan
        for layout in (expanded, unaligned):
            dist.all_reduce(total := layout(rows[rank]))
            dist.broadcast(second := layout(rows[rank]), 1, async_op=True).wait()
            dist.all_gather(parts := [layout(rows[0]) for _ in rows], layout(rows[rank]))
            send = dist.P2POp(dist.isend, layout(rows[rank]), after)
            dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, got := layout(rows[rank]), before)])[
                0
            ].wait()
            expected = [layout(row) for row in (rows.sum(0), rows[1], rows[before], *rows)]
            torch.testing.assert_close([total, second, got, *parts], expected, rtol=0, atol=0, equal_nan=True)
        if kind == "cpu":  # on CUDA it is an assertion on the device, which ends the process
            with pytest.raises(RuntimeError, match="differs along an expanded dimension"):
                dist.all_gather_into_tensor(torch.zeros(1).expand(3), torch.tensor([float(rank)]))


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(3)
def test_sparse_sums(place, kind, async_op):
    device = place.device(kind)
    with place.group():
        for dtype, sparse_dims, busy in [
            (torch.float32, 1, 3),
            (torch.int16, 3, 3),
            (torch.float16, 2, 2),
            (torch.float64, 1, 0),
        ]:
            tables = rows_for(place, kind, 60, dtype).view(3, 5, 4, 3)
            tables[0, 1:] = tables[1, 2] = tables[busy:] = 0
            mine = tables[place.rank].to_sparse(sparse_dims)
            twice = torch.sparse_coo_tensor(
                mine.indices().repeat(1, 2), torch.cat([mine.values()] * 2), mine.shape, check_invariants=True
            )
            finished(dist.all_reduce, async_op, twice)
            assert twice.is_coalesced() and twice.dtype == dtype
            same(twice.to_dense(), 2 * tables.sum(0, dtype=dtype))
        # Added in bfloat16, each 1 would be lost.
        narrow = torch.tensor([1 if place.rank else 256], dtype=torch.bfloat16, device=device).to_sparse()
        finished(dist.all_reduce, async_op, narrow)
        assert (narrow.to_dense().item(), narrow.dtype) == (258, torch.bfloat16)


@pytest.mark.skipif(torch.__version__ < (2, 14), reason="needs view_as_real of a sparse tensor")
@on_ranks(2)
def test_a_complex_sparse_sum_reaches_the_tensor(place, kind):
    with place.group():
        mine = torch.tensor([[1 + 2j, 0, 0], [3j, 0, 4]][place.rank], device=place.device(kind)).to_sparse()
        dist.all_reduce(mine)
        assert mine.to_dense().tolist() == [1 + 5j, 0, 4]


@on_ranks(3)
def test_ddp_averages_sparse_gradients(place, kind):
    device = place.device(kind)
    with place.group():
        table = torch.nn.Embedding(5, 2, sparse=True, device=device)
        model = torch.nn.parallel.DistributedDataParallel(table)
        for step in (1, 2):
            (3 * model(torch.tensor([place.rank, 4], device=device))).sum().backward()
            assert table.weight.grad.is_sparse
            assert table.weight.grad.to_dense()[:, 0].tolist() == [step, step, step, 0, 3 * step]


@on_ranks(3)
def test_uneven_parts(place, kind):
    rank, sizes = place.rank, [0, 2, 4]
    with place.group():
        rows = rows_for(place, kind, 12).view(3, 6, 2)
        for_me = rows.split(sizes, dim=1)[rank]
        dist.all_gather(parts := [rows.new_empty(size, 2) for size in sizes], rows[rank, : sizes[rank]])
        same(parts, [row[:size] for row, size in zip(rows, sizes, strict=True)])
        dist.reduce_scatter(out := rows.new_empty(sizes[rank], 2), list(rows[rank].split(sizes)))
        same(out, for_me.sum(0))
        dist.all_to_all_single(
            out := rows.new_empty(3 * sizes[rank], 2), rows[rank], [sizes[rank]] * 3, sizes
        )
        same(out, for_me.flatten(0, 1))
        dist.all_to_all(parts := list(torch.empty_like(for_me)), list(rows[rank].split(sizes)))
        same(torch.stack(parts), for_me)
        dist.all_gather_object(words := [None] * 3, "x" * rank)
        assert words == ["", "x", "xx"]


@on_ranks(3)
def test_input_may_alias_output(place, kind):
    rank = place.rank
    with place.group():
        rows = rows_for(place, kind)
        for part in (rank, 0):  # the first is in place for Weft too
            out = torch.zeros_like(rows)
            out[part] = rows[rank]
            dist.all_gather_into_tensor(out, out[part])
            same(out, rows)
            mine = rows[rank].clone()
            dist.reduce_scatter_tensor(mine.chunk(3)[part], mine)
            same(mine.chunk(3)[part], rows.sum(0).chunk(3)[rank])
        mine = rows[rank].clone()
        dist.all_to_all_single(mine, mine)
        same(mine, rows.chunk(3, dim=1)[rank].flatten())


@on_ranks(3)
def test_coalesced_forms(place, kind):
    rank = place.rank
    with place.group():
        tables = [rows_for(place, kind), rows_for(place, kind, 9, torch.int64)]
        inputs = [rows[rank].clone() for rows in tables]
        world = dist.group.WORLD
        same(
            [out + 0 for out in functional.all_reduce_coalesced(inputs, "sum", world)],
            [rows.sum(0) for rows in tables],
        )
        for device in (None, inputs[0].device):
            with dist._coalescing_manager(device=device, async_ops=True) as batch:
                outputs = [torch.empty_like(rows) for rows in tables]
                for out, mine in zip(outputs, inputs, strict=True):
                    dist.all_gather_into_tensor(out, mine)
            batch.wait()
            same(outputs, tables)
            with dist._coalescing_manager(device=device):
                outputs = [mine.new_empty(len(mine) // 3) for mine in inputs]
                for out, mine in zip(outputs, inputs, strict=True):
                    dist.reduce_scatter_tensor(out, mine)
            same(outputs, [rows.sum(0).chunk(3)[rank] for rows in tables])


@on_ranks(3)
def test_transfers_progress_independently(place, kind):
    rank, after, before = place.rank, (place.rank + 1) % 3, (place.rank - 1) % 3
    with place.group():
        rows = rows_for(place, kind, 4 << 20)  # too long for any buffer on the way
        batch = [
            dist.P2POp(dist.isend, rows[rank], after),
            dist.P2POp(dist.irecv, out := strided(rows[rank]), before),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        same(out, rows[before])

        for order in (1, -1):  # one tensor both ways
            mine = rows[rank].clone()
            batch = [dist.P2POp(dist.isend, mine, after), dist.P2POp(dist.irecv, mine, before)]
            dist.batch_isend_irecv(batch[::order])[0].wait()
            same(mine, rows[before])

        # Everyone sends first, both ways round, and a collective passes the unanswered sends.
        count, outs = rows.new_ones(1), [torch.empty_like(rows[0]) for _ in range(2)]
        works = [dist.isend(rows[rank], peer) for peer in (after, before)]
        dist.all_reduce(count)
        works += [dist.irecv(out, peer) for out, peer in zip(outs, (after, before), strict=True)]
        for work in works:
            work.wait()
        same(outs, [rows[after], rows[before]])
        assert count.item() == 3


@on_ranks(2)
def test_bad_arguments_leave_the_group_usable(place, kind):
    with place.group():
        four = torch.ones(4, device=place.device(kind))
        for error, message, call in [
            (
                ValueError,
                "4 elements is not 2 times one of 4",
                lambda: dist.all_gather_into_tensor(four, four + 1),
            ),
            (TypeError, "one type", lambda: dist.reduce_scatter_tensor(four[:2].int(), four)),
            (
                ValueError,
                "do not divide 4 rows",
                lambda: dist.all_to_all_single(four + 1, four, [2, 2], [5, -1]),
            ),
            (ValueError, "do not divide 3 rows", lambda: dist.all_to_all_single(four[:3] + 1, four[:3])),
            (ValueError, "needs an integer type", lambda: dist.all_reduce(four, ReduceOp.BOR, async_op=True)),
            (ValueError, "bools cannot be averaged", lambda: dist.all_reduce(four.bool(), ReduceOp.AVG)),
            (ValueError, "only be summed", lambda: dist.all_reduce(four.to_sparse(), ReduceOp.MAX)),
            (ValueError, "differs", lambda: dist.all_reduce(four[place.rank :].to_sparse())),
            (ValueError, "rank 2|peer is 2", lambda: dist.group.WORLD.recv([four], 2, 0)),
        ]:
            with pytest.raises(error, match=message):
                call()
        if kind == "cuda":
            with pytest.raises(ValueError, match="tensors on"):
                dist.all_gather_into_tensor(four, torch.ones(2))
            with pytest.raises(NotImplementedError, match="name the source"):
                dist.recv(four)
        dist.all_reduce(four)
        assert four.tolist() == [2] * 4
