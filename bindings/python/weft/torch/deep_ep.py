"""DeepEP's Buffer, normal and low-latency, over weft.torch.moe. `install()` makes `import deep_ep` give it.

Weft needs no buffers of a stated size, so those sizes are accepted and unused.
"""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import distributed_c10d as c10d

from weft._moe import cast_for
from weft.torch import moe

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap", "install", "topk_idx_t"]

topk_idx_t = torch.int64
Values: TypeAlias = Tensor | tuple[Tensor, Tensor]  # with their scales, if they are 8-bit
Hook: TypeAlias = Callable[[], None] | None

_weft_groups: "weakref.WeakKeyDictionary[dist.ProcessGroup, dist.ProcessGroup]" = weakref.WeakKeyDictionary()


def install() -> None:
    sys.modules["deep_ep"] = sys.modules["deep_ep.utils"] = sys.modules[__name__]


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"weft.torch.deep_ep does not offer {what}")


def _refuse_if_set(**options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            _refuse(name)


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"weft.torch.deep_ep does not offer {name}")


def _weft_twin_of(group: dist.ProcessGroup) -> dist.ProcessGroup:
    """new_group would count it on its members alone, and the ranks would then name later groups differently."""
    ranks = dist.get_process_group_ranks(group)
    backend: Any = group._get_backend(group._device_types[0])
    twin, _ = c10d._new_process_group_helper(
        len(ranks),
        group.rank(),
        ranks,
        "weft",
        c10d._get_default_store(),
        c10d.GroupName(f"{group.group_name}-deep_ep"),
        timeout=backend.options._timeout,
    )
    c10d._world.pg_group_ranks[twin] = dict(c10d._world.pg_group_ranks[group])
    return twin


@dataclass
class Config:
    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 0
    num_max_nvl_chunked_recv_tokens: int = 0
    num_max_rdma_chunked_send_tokens: int = 0
    num_max_rdma_chunked_recv_tokens: int = 0

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        return 0

    get_rdma_buffer_size_hint = get_nvl_buffer_size_hint


class EventHandle:
    """The present end of the current stream."""

    def __init__(self) -> None:
        self._event = torch.cuda.current_stream().record_event() if torch.cuda.is_available() else None

    def current_stream_wait(self) -> None:
        if self._event is not None:
            self._event.wait()


@dataclass
class EventOverlap:
    event: EventHandle | None = None
    extra_tensors: tuple[Tensor, ...] | None = None

    def current_stream_wait(self) -> None:
        if self.event is not None:
            self.event.current_stream_wait()

    def __enter__(self) -> "EventOverlap":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.current_stream_wait()


@dataclass(frozen=True)
class _Handle:
    """DeepEP's is a tuple, whose first items some callers read. They are worked out only then."""

    handle: moe.Handle
    source_tokens: Tensor | None = None  # of each row, in the low-latency mode
    hidden: int = 0

    def __getitem__(self, index: int) -> Tensor:
        routing = self.handle._routing
        by_source = routing.tensors[3].long()
        if self.source_tokens is None and index == 0:
            ends = by_source.new_full(
                (len(by_source), len(by_source)), -1
            )  # a rank knows only its own column
            ends[:, routing.rank] = by_source[:, -1].cumsum(0)
            return ends
        if self.source_tokens is None or index not in (0, 1):
            _refuse(f"item {index} of a handle")
        counts = by_source[:, :-1].T
        return self.source_tokens if index == 0 else (counts.cumsum(1) - counts) << 32 | counts


class Buffer:
    num_sms = 20

    def __init__(
        self,
        group: dist.ProcessGroup,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        use_fabric: bool = False,
        explicitly_destroy: bool = False,
        enable_shrink: bool = False,
        comm: object = None,
    ) -> None:
        _refuse_if_set(comm=comm, enable_shrink=enable_shrink)
        self.group, self.rank, self.group_size = group, group.rank(), group.size()
        self.num_nvl_bytes, self.num_rdma_bytes = num_nvl_bytes, num_rdma_bytes
        self.low_latency_mode = low_latency_mode
        if "weft" not in dist.get_backend(group) and group not in _weft_groups:
            _weft_groups[group] = _weft_twin_of(group)
        self._group = _weft_groups.get(group, group)
        self._stream: torch.cuda.Stream | None = None
        self._combine_buffer: Tensor | None = None

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"weft.torch.deep_ep does not offer Buffer.{name}")

    def destroy(self) -> None:
        self._combine_buffer = None

    @staticmethod
    def is_sm90_compiled() -> bool:
        """DeepEP's way to ask for FP8, which Weft has on every GPU."""
        return True

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        Buffer.num_sms = new_num_sms

    @staticmethod
    def capture() -> EventOverlap:
        return EventOverlap(EventHandle())

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        return Config(Buffer.num_sms)

    get_combine_config = get_dispatch_config

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        return 0

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """Nothing of Weft's needs cleaning."""

    def get_comm_stream(self) -> torch.cuda.Stream:
        if self._stream is None:
            self._stream = torch.cuda.Stream(priority=-1)
        return self._stream

    @contextlib.contextmanager
    def _running(
        self, first: Tensor, previous: EventOverlap | None, is_async: bool
    ) -> Iterator[tuple[EventOverlap, list[Any]]]:
        """The body lists the tensors that it has used or made, so that neither stream reuses them too soon."""
        end = EventOverlap()
        tensors: list[Any] = []
        caller = torch.cuda.current_stream() if is_async and first.is_cuda else None
        stream = None if caller is None else self.get_comm_stream()
        if stream is not None and (previous is None or previous.event is None):
            previous = self.capture()
        with torch.cuda.stream(stream), torch.no_grad():
            if previous is not None:
                previous.current_stream_wait()
            yield end, tensors
            if caller is None or stream is None:
                return
            end.event = EventHandle()
        for tensor in tensors:
            if tensor is not None and tensor.is_cuda:
                tensor.record_stream(stream)
                tensor.record_stream(caller)

    def get_dispatch_layout(
        self,
        topk_idx: Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, None, Tensor, Tensor, EventOverlap]:
        with self._running(topk_idx, previous_event, async_finish) as (end, tensors):
            # The dispatch names an id that is out of range.
            columns = topk_idx.long().clamp(-1, num_experts) + 1
            chosen = columns.new_zeros((len(columns), num_experts + 2), dtype=torch.bool).scatter_(
                1, columns, True
            )
            in_rank = chosen[:, 1:-1].unflatten(1, (self.group_size, -1)).any(2)
            per_rank, per_expert = (
                in_rank.sum(0, dtype=torch.int32),
                chosen[:, 1:-1].sum(0, dtype=torch.int32),
            )
            tensors += topk_idx, per_rank, per_expert, in_rank
        return per_rank, None, per_expert, in_rank, end

    def dispatch(
        self,
        x: Values,
        handle: _Handle | None = None,
        num_tokens_per_rank: Tensor | None = None,
        num_tokens_per_rdma_rank: Tensor | None = None,
        is_token_in_rank: Tensor | None = None,
        num_tokens_per_expert: Tensor | None = None,
        topk_idx: Tensor | None = None,
        topk_weights: Tensor | None = None,
        expert_alignment: int = 1,
        num_worst_tokens: int = 0,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Values, Tensor | None, Tensor | None, list[int] | None, _Handle | None, EventOverlap]:
        values, scales = x if isinstance(x, tuple) else (x, None)
        blocks = config.num_sms if config else Buffer.num_sms
        listed: list[int] = []

        def list_counts(counts: Tensor) -> None:
            """The stream is idle then. Later the CPU would wait for the rows too."""
            if topk_idx is None and num_tokens_per_expert is not None:
                counts = num_tokens_per_expert.clone()
                dist.all_reduce(counts, group=self._group)
                counts = counts.view(self.group_size, -1)[self.rank]
            listed.extend(counts.tolist())

        with self._running(values, previous_event, async_finish) as (end, tensors):
            if handle is not None:
                rows, _, made = moe.dispatch(values, handle.handle, scales=scales, max_blocks=blocks)
            elif is_token_in_rank is None or num_tokens_per_expert is None:
                raise ValueError("dispatch needs a handle, or the results of get_dispatch_layout")
            else:
                # Without ids, each rank stands for one expert.
                ranks = torch.arange(self.group_size, device=values.device)
                rows, _, made = moe._dispatch(
                    0,
                    values,
                    ranks.where(is_token_in_rank, -1) if topk_idx is None else topk_idx,
                    self.group_size if topk_idx is None else len(num_tokens_per_expert),
                    self._group,
                    layout="rank",
                    weights=topk_weights,
                    capacity=num_worst_tokens or None,
                    scales=scales,
                    max_blocks=blocks,
                    before_sending=None if num_worst_tokens else list_counts,
                )()
            tensors += values, scales, is_token_in_rank, num_tokens_per_expert, topk_idx, topk_weights
            tensors += rows, made.scales, made.expert_ids, made.weights, *made._routing.tensors
        received = rows if made.scales is None else (rows, made.scales)
        if handle is not None:
            return received, None, None, None, None, end
        aligned = [-(-count // expert_alignment) * expert_alignment for count in listed]
        return (
            received,
            None if topk_idx is None else made.expert_ids,
            made.weights,
            aligned,
            _Handle(made),
            end,
        )

    def combine(
        self,
        x: Tensor,
        handle: _Handle,
        topk_weights: Tensor | None = None,
        bias: object = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, EventOverlap]:
        _refuse_if_set(bias=bias)
        blocks = config.num_sms if config else Buffer.num_sms
        with self._running(x, previous_event, async_finish) as (end, tensors):
            sums = moe.combine(x, None, handle.handle, max_blocks=blocks)
            weights = (
                None
                if topk_weights is None
                else moe.combine(topk_weights, None, handle.handle, max_blocks=blocks)
            )
            tensors += x, topk_weights, sums, weights, *handle.handle._routing.tensors
        return sums, weights, end

    def low_latency_dispatch(
        self,
        x: Tensor,
        topk_idx: Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        cumulative_local_expert_recv_stats: Tensor | None = None,
        dispatch_wait_recv_cost_stats: Tensor | None = None,
        use_fp8: bool = True,
        round_scale: bool = False,
        use_ue8m0: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
    ) -> tuple[Values, Tensor, _Handle, EventOverlap, Hook]:
        _refuse_if_set(dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats)
        if use_ue8m0 and not round_scale:
            raise ValueError("use_ue8m0 needs round_scale")
        room = num_max_dispatch_tokens_per_rank * self.group_size
        cast = cast_for(use_fp8 and ("power_of_two" if round_scale else True))
        if return_recv_hook:  # the caller may overwrite them before it calls the hook
            x, topk_idx = x.clone(), topk_idx.clone()
        with self._running(x, None, async_finish or return_recv_hook) as (end, tensors):
            numbers = torch.arange(len(topk_idx), dtype=torch.int32, device=x.device)[:, None]
            fields = [*moe._values_and_scales(x, None, cast, len(topk_idx)), numbers]
            routing = moe._route(
                topk_idx,
                num_experts,
                self._group,
                expert_capacity=room,
                max_tokens=num_max_dispatch_tokens_per_rank,
            )
            rows, *scales, numbers = (field.unflatten(0, (-1, room)) for field in routing.send(fields, cast))
            if use_fp8 and use_ue8m0:
                scales = [(scales[0].view(torch.int32) >> 23).to(torch.uint8).view(torch.int32)]
            scales = [field.mT.contiguous().mT for field in scales]  # as DeepGEMM reads them
            counts, offsets = routing.tensors[1:3]
            if cumulative_local_expert_recv_stats is not None:
                cumulative_local_expert_recv_stats += counts
            tensors += (
                x,
                topk_idx,
                cumulative_local_expert_recv_stats,
                rows,
                numbers,
                *scales,
                *routing.tensors,
            )
        handle = _Handle(moe.Handle(offsets, None, None, None, routing), numbers.squeeze(2), x.shape[1])
        hook = end.current_stream_wait if return_recv_hook else None
        return (rows, scales[0]) if use_fp8 else rows, counts, handle, end, hook

    def low_latency_combine(
        self,
        x: Tensor,
        topk_idx: Tensor,
        topk_weights: Tensor,
        handle: _Handle,
        use_logfmt: bool = False,
        zero_copy: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        out: Tensor | None = None,
        combine_wait_recv_cost_stats: Tensor | None = None,
    ) -> tuple[Tensor, EventOverlap, Hook]:
        _refuse_if_set(use_logfmt=use_logfmt, combine_wait_recv_cost_stats=combine_wait_recv_cost_stats)
        rows = self.get_next_low_latency_combine_buffer(handle) if zero_copy else x
        # With a hook or the buffer, the caller may refill the rows at once, so its own stream must wait for the peers.
        is_async = async_finish and not return_recv_hook and not zero_copy
        with self._running(rows, None, is_async) as (end, tensors):
            routing = handle.handle._routing
            places = routing.tensors[0].where(
                topk_idx >= 0, -1
            )  # ids may have been masked since the dispatch
            masked = replace(handle.handle, _routing=replace(routing, tensors=[places, *routing.tensors[1:]]))
            sums = moe.combine(rows.flatten(0, 1), topk_weights, masked)
            if out is not None:
                sums = out.copy_(sums)
            tensors += rows, topk_idx, topk_weights, sums, *routing.tensors
        if async_finish and not is_async:
            end = self.capture()
        return sums, end, end.current_stream_wait if return_recv_hook else None

    def get_next_low_latency_combine_buffer(self, handle: _Handle) -> Tensor:
        """Peers read it directly."""
        device = handle[0].device
        shape = torch.Size((*handle[0].shape, handle.hidden))
        if self._combine_buffer is None or self._combine_buffer.shape != shape:
            backend: Any = self._group._get_backend(device)
            self._combine_buffer = backend.allocate_tensor(
                shape.numel(), dtype=torch.bfloat16, device=device
            ).view(shape)
        return self._combine_buffer
