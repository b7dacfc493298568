"""The PyTorch backend. `dist.init_process_group("weft")` needs no import of this."""

from torch._C._distributed_c10d import Backend

from _weft_autoload import register
from weft._errors import OnFailure, hold_streams_for
from weft.torch._extension import load

__all__ = ["options"]

register()  # for when PyTorch has been told not to load plug-ins


def options(
    *,
    reproducible: bool | None = None,
    max_blocks: int | None = None,
    algorithm: str | None = None,
    on_failure: OnFailure | None = None,
) -> Backend.Options:
    """The `pg_options` of one process group. An option left out is as its WEFT_* variable says."""
    made: Backend.Options = load().make_options(
        reproducible, max_blocks or 0, algorithm or "", hold_streams_for(on_failure)
    )
    return made
