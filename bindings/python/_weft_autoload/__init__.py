"""What `import torch` runs of Weft. It stands outside the package, so that it loads no library and cannot fail."""

import functools
import os
import sys
from typing import Any

REPLACE_VARIABLE = "WEFT_TORCH_REPLACE"

_NAME = "weft"
_LAUNCHER_VARIABLES = ("PMIX_RANK", "PMI_RANK", "SLURM_STEP_NUM_TASKS")


class _Plugins(dict[str, object]):
    """PyTorch 2.11 gives a "cpu:gloo" group no default backend if it finds any plug-in among these keys."""

    def keys(self) -> Any:
        return {name: None for name in self if name != _NAME.upper()}.keys()


def register() -> None:
    import torch.distributed as dist

    if not dist.is_available() or _NAME in dist.Backend.backend_list:
        return
    dist.Backend.register_backend(_NAME, _make_backend, extended_api=True, devices=["cpu", "cuda"])
    if not hasattr(dist.Backend, "_ensure_backend_registered"):  # before PyTorch 2.14
        dist.Backend._plugins = _Plugins(dist.Backend._plugins)
    if any(name in os.environ for name in _LAUNCHER_VARIABLES):
        _let_launcher_stand_in_for_torchrun()
    if os.environ.get(REPLACE_VARIABLE):
        _stand_in_for_other_backends()
    if "WEFT_REPLACEMENT" in os.environ:
        _let_replacement_join_survivors()


def _make_backend(group: object, options: object) -> Any:
    from weft.torch._backend import make_backend

    return make_backend(group, options)


def _stand_in_for_other_backends() -> None:
    """Every group but a split one is made by this function of PyTorch's."""
    from torch.distributed import distributed_c10d as c10d

    make = c10d._new_process_group_helper

    @functools.wraps(make)
    def make_or_stand_in(*arguments: Any, **options: Any) -> Any:
        from weft.torch._replace import new_group

        return new_group(make, *arguments, **options)

    c10d._new_process_group_helper = make_or_stand_in


def _let_replacement_join_survivors() -> None:
    """They have met long ago, so its first rendezvous for a group of Weft's is with their restore."""
    from torch.distributed import distributed_c10d as c10d

    rendezvous = c10d.rendezvous

    def meet(*arguments: Any, **options: Any) -> Any:
        from weft.torch._backend import arguments_of
        from weft.torch._replace import served_devices
        from weft.torch._restore import join_survivors

        backend = arguments_of("init_process_group").get("backend")
        if backend is None or not served_devices(backend):
            return rendezvous(*arguments, **options)
        c10d.rendezvous = rendezvous
        return iter([join_survivors(options["timeout"])])

    c10d.rendezvous = meet


def _let_launcher_stand_in_for_torchrun() -> None:
    """PyTorch meets before it asks a backend. This steps in only where it would fail for want of a rank."""
    handlers = getattr(sys.modules.get("torch.distributed.rendezvous"), "_rendezvous_handlers", {})
    if (by_variables := handlers.get("env")) is None:
        return

    def meet(url: str, *arguments: object, **options: object) -> object:
        if "RANK" not in os.environ and "rank=" not in url:
            from weft.torch._launcher import set_torchrun_variables

            set_torchrun_variables()
        return by_variables(url, *arguments, **options)

    handlers["env"] = meet
