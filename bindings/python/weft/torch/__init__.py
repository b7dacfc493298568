"""The PyTorch backend. `dist.init_process_group("weft")` needs no import of this."""

from torch._C._distributed_c10d import Backend

from _weft_autoload import register
from weft._errors import OnFailure, hold_streams_for
from weft.torch._backend import new_process_group
from weft.torch._extension import load
from weft.torch._norm import all_reduce_rms_norm
from weft.torch._peers import PeerTensors, peer_tensors
from weft.torch._reductions import all_reduce, reduce_scatter
from weft.torch._restore import restore

__all__ = [
    "PeerTensors",
    "all_reduce",
    "all_reduce_rms_norm",
    "new_process_group",
    "options",
    "peer_tensors",
    "reduce_scatter",
    "restore",
]

register()  # for when PyTorch has been told not to load plug-ins


def options(
    *,
    reproducible: bool | None = None,
    max_blocks: int | None = None,
    algorithm: str | None = None,
    on_failure: OnFailure | None = None,
    check_nan: bool | None = None,
) -> Backend.Options:
    """The `pg_options` of one process group. An option left out is as its WEFT_* variable says."""
    made: Backend.Options = load().make_options(
        reproducible, max_blocks or 0, algorithm or "", hold_streams_for(on_failure), check_nan
    )
    return made
