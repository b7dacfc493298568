"""Sends and receives of CPU tensors, which match as Gloo's do, and the barrier that is made of them."""

import concurrent.futures
import os
import random
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import Ranks, on_ranks
from torch.distributed import DistBackendError

LONG = 4 << 20  # elements, too many for any buffer on the way
SHORT = timedelta(seconds=0.3)


def board_of(place):
    return dist.FileStore(f"{place.folder}/board", -1)


def exchange_at_random(place, seed):
    """Every rank can tell what each other sends, and receives it in an order of its own."""

    def sends_of(source):
        draw = random.Random(seed * 100 + source)
        peers = [peer for peer in range(place.size) if peer != source]
        return [
            (draw.choice(peers), tag, torch.full((length,), source * 1000 + index, dtype=dtype))
            for index in range(60)
            for tag, length, dtype in [draw.choice(kinds)]
        ]

    kinds = [
        (0, 3, torch.float32),
        (1, 0, torch.int64),
        (-5, 200_000, torch.int32),
        (2**31 - 1, 7, torch.int16),
    ]
    draw = random.Random(seed - place.rank)
    due = {}
    for source in range(place.size):
        for peer, tag, tensor in sends_of(source):
            if peer == place.rank:
                due.setdefault((source, tag), []).append(tensor)
    order = [key for key, tensors in due.items() for _ in tensors]
    draw.shuffle(order)

    with place.group():
        works = [dist.isend(tensor, peer, tag=tag) for peer, tag, tensor in sends_of(place.rank)]
        pairs = []
        for source, tag in order:
            expected = due[source, tag].pop(0)
            pairs.append((got := torch.full_like(expected, -1), expected))
            works.append(work := dist.irecv(got, source, tag=tag))
            way = draw.choice(["wait", "limit", "poll", "future", "later", "later"])
            while way == "poll" and not work.is_completed():
                time.sleep(0.001)
            if way in ("wait", "limit"):
                work.wait(timedelta(seconds=60 * (way == "limit")))
            elif way == "future":
                work.get_future().wait()
        for work in works:
            work.wait()
        assert pairs and all(got.equal(expected) for got, expected in pairs)


@pytest.mark.parametrize("seed", range(3))
def test_messages_match_by_source_and_tag_and_then_in_order(ranks, seed):
    ranks.run(3, exchange_at_random, seed=seed)


def test_they_do_so_between_hosts():
    hosts = Ranks(lambda rank: {"WEFT_HOST_ID": str(rank // 2), "UCX_NET_DEVICES": "lo"})
    try:
        hosts.run(3, exchange_at_random, seed=3)
    finally:
        hosts.close()


@on_ranks(2)
def test_posted_receives_take_their_messages_while_the_rank_is_elsewhere(place):
    with place.group():
        tensors = [torch.full((LONG,), float(tag * place.rank)) for tag in (1, 2)]
        if place.rank == 0:
            second = dist.irecv(tensors[1], 1, tag=2)
            board_of(place).wait(["sent"])
            second.wait()
            dist.recv(tensors[0], 1, tag=1)
        else:
            first = dist.isend(tensors[0], 0, tag=1)
            dist.send(tensors[1], 0, tag=2)
            board_of(place).set("sent", "")
            first.wait()
        assert [tensor.unique().tolist() for tensor in tensors] == [[1], [2]]


@on_ranks(2)
def test_threads_receive_from_one_rank_each_with_its_tag(place):
    def receive(tag):
        return [(dist.recv(word := torch.zeros(1), 1, tag=tag), word.item())[1] for _ in range(50)]

    with place.group(), concurrent.futures.ThreadPoolExecutor(4) as threads:
        if place.rank == 0:
            assert list(threads.map(receive, range(4))) == [list(range(tag, 200, 4)) for tag in range(4)]
        else:
            for number in range(200):
                dist.send(torch.tensor([float(number)]), 0, tag=number % 4)


@on_ranks(2)
def test_a_future_does_not_wait_for_that_of_another_tag(place):
    with place.group():
        if place.rank == 0:
            futures = [dist.irecv(torch.zeros(1), 1, tag=tag).get_future() for tag in (1, 2)]
            assert futures[1].wait()[0] == 2 and not futures[0].done()
        else:
            dist.send(torch.tensor([2.0]), 0, tag=2)
        dist.barrier()
        assert futures[0].wait()[0] == 1 if place.rank == 0 else dist.send(torch.ones(1), 0, tag=1) is None


@pytest.mark.slow
@on_ranks(2)
def test_an_idle_receive_does_not_let_a_sender_fill_the_memory(place):
    count, board, tensor = 150, board_of(place), torch.zeros(LONG)
    with place.group():
        if place.rank == 0:
            stop = dist.irecv(torch.zeros(1), 1, tag=1)
            for taken in range(count):
                time.sleep(0.05)
                assert board.add("sent", 0) - taken < count // 3
                dist.recv(tensor, 1)
            stop.wait()
        else:
            for _ in range(count):
                dist.send(tensor, 0)
                board.add("sent", 1)
            dist.send(torch.ones(1), 0, tag=1)


@on_ranks(2)
def test_shutdown_completes_the_receives_whose_messages_have_come(place):
    words = torch.zeros(3, 1)
    with place.group():
        works = [dist.irecv(word, 1) for word in words] if place.rank == 0 else []
        for number in range(3 * place.rank):
            dist.send(torch.tensor([number + 1.0]), 0)
        dist.barrier()
    assert all(work.wait() for work in works)
    assert place.rank == 1 or words.flatten().tolist() == [1, 2, 3]


@pytest.mark.parametrize("source", ["any", "next"])
@pytest.mark.parametrize("seconds", [0, 1000])
@on_ranks(3)
def test_shutdown_cancels_a_receive_that_another_thread_waits_for(place, source, seconds):
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        with place.group():
            group = dist.new_group()  # a rank that leaves first may fail it, but not the barrier
            work = dist.irecv(torch.zeros(1), None if source == "any" else (place.rank + 1) % 3, group)
            listener = thread.submit(work.wait, timedelta(seconds=seconds))
            time.sleep(0.2)
            dist.barrier()
        assert isinstance(listener.exception(), DistBackendError)


@pytest.mark.parametrize("is_early", [False, True])
@on_ranks(2)
def test_a_message_of_another_length_is_an_error(place, is_early):
    with place.group():
        if place.rank == 1:
            dist.send(torch.ones(5), 0, tag=1)
            assert not is_early or dist.send(torch.ones(1), 0, tag=2) is None
        else:
            assert not is_early or dist.recv(torch.ones(1), 1, tag=2) == 1
            with pytest.raises(DistBackendError, match="rank 1.* sent 5 float32 .* expects 4 float32"):
                dist.recv(torch.ones(4), 1, tag=1)


@on_ranks(2)
def test_a_tag_that_never_comes_is_blamed_on_its_sender(place):
    with place.group():
        if place.rank == 1:
            dist.send(torch.ones(1), 0, tag=7)
            return board_of(place).wait(["failed"])
        dist.group.WORLD.set_timeout(SHORT)
        with pytest.raises(DistBackendError, match="rank 1 .* 1 float32 with tag 8") as raised:
            dist.recv(torch.ones(1), 1, tag=8)
        board_of(place).set("failed", "")
        assert raised.value.culprit == 1


@on_ranks(2)
def test_a_receive_has_its_own_timeout_behind_one_with_another(place):
    with place.group():
        word = torch.tensor([place.rank])
        if place.rank == 1:
            time.sleep(2)
            dist.send(word, 0, tag=2)
            return board_of(place).wait(["failed"])
        dist.group.WORLD.set_timeout(SHORT)
        dist.irecv(torch.zeros(1), 1, tag=1)
        dist.group.WORLD.set_timeout(timedelta(seconds=1000))
        dist.recv(word, 1, tag=2)
        dist.group.WORLD.set_timeout(SHORT)
        with pytest.raises(DistBackendError, match="timeout of 300 ms") as raised:
            dist.recv(word, 1, tag=3)
        board_of(place).set("failed", "")
        assert (word.item(), raised.value.culprit) == (1, 1)


@on_ranks(4)
def test_a_server_receives_from_any_rank_though_others_have_left(place):
    board = board_of(place)
    with place.group():
        group = dist.new_group([1, 2, 3])
        if place.rank == 1:
            got = []
            for _ in range(4):
                source = dist.recv(tensor := torch.zeros(LONG), group=group, tag=3)
                got.append((source, *tensor.unique().tolist()))
            assert got == [(2, 20), (2, 21), (3, 30), (3, 31)]
            assert dist.recv(word := torch.zeros(1), group=group, tag=4) == 3 and word == 1  # it came early
        elif place.rank > 1:
            if place.rank == 3:
                board.wait(["2 has left"])
                time.sleep(1)  # long enough for a verdict on it
                dist.isend(torch.ones(1), 1, group, tag=4)
            for number in range(2):
                dist.send(torch.full((LONG,), 10.0 * place.rank + number), 1, group, tag=3)
            dist.destroy_process_group(group)
            board.set(f"{place.rank} has left", "")


@on_ranks(3)
def test_the_older_receive_gets_a_message_that_fits_two(place):
    with place.group():
        words = torch.zeros(3, 1)
        if place.rank == 0:
            works = [dist.irecv(word, source) for word, source in zip(words, (None, 2, None), strict=True)]
        dist.barrier()
        for number in range(3 * (place.rank == 2)):
            dist.send(torch.tensor([number + 1.0]), 0)
        if place.rank == 0:
            assert [work.wait() and work._source_rank() for work in works] == [2] * 3
            assert words.flatten().tolist() == [1, 2, 3]


@on_ranks(3)
def test_a_receive_from_any_rank_times_out_and_is_then_withdrawn(place):
    with place.group():
        group, lost = dist.new_group(), torch.zeros(1)
        if place.rank == 0:
            group.set_timeout(SHORT)
            with pytest.raises(DistBackendError, match="no message with tag 6"):
                dist.recv(lost, group=group, tag=6)
            group.set_timeout(timedelta(seconds=60))
        dist.barrier()
        if place.rank == 2:
            dist.send(torch.ones(1), 0, group, tag=6)
        elif place.rank == 0:
            assert (dist.recv(word := torch.zeros(1), group=group, tag=6), word, lost) == (2, 1, 0)


@on_ranks(3, may_die=[2])
def test_at_its_timeout_a_receive_from_any_rank_names_one_that_has_died(place):
    with place.group():
        dist.barrier()
        dist.group.WORLD.set_timeout(timedelta(seconds=1))
        if place.rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        if place.rank == 1:
            return board_of(place).wait(["failed"])
        with pytest.raises(DistBackendError, match="rank 2") as raised:
            dist.recv(torch.zeros(1))
        board_of(place).set("failed", "")
        assert raised.value.culprit == 2


@on_ranks(4)
def test_a_monitored_barrier_tells_every_rank_the_culprit_and_the_group_goes_on(place):
    board = board_of(place)
    with place.group():
        group = dist.new_group([0, 2, 3])
        if place.rank == 1:
            return
        # dist.monitored_barrier, which calls this, takes only the name "gloo" in PyTorch 2.11.
        group.monitored_barrier(timedelta(seconds=60))
        if place.rank == 3:
            board.wait(["0", "2"])
        with pytest.raises(DistBackendError, match="monitoredBarrier") as raised:
            group.monitored_barrier(timedelta(seconds=2))
        board.set(str(place.rank), "has failed")
        assert raised.value.culprit == 3
        group.monitored_barrier(timedelta(seconds=60))
