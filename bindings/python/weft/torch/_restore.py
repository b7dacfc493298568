"""Makes the default group whole again under `weft run --respawn`."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from weft.torch import _backend
from weft.torch._extension import load

# Rank 0 listens before it tells where, so only its death makes this pass.
_PATIENCE_WITH_STORE = timedelta(seconds=5)
_MOST_ROUNDS = 20


def restore() -> None:
    """Replace the ranks that are lost, and make a new default group. Collective among the others.

    All process groups are destroyed, so make subgroups, meshes and DDP's wrapper afresh. A replacement starts
    the script from its beginning, and joins in its init_process_group.
    """
    world = c10d._get_default_group()
    found = (world._get_backend(device) for device in world._device_types)
    backend: Any = next((each for each in found if isinstance(each, load().Backend)), None)
    init_method = c10d._default_pg_init_method
    if backend is None or init_method is None:
        raise ValueError(
            "restore needs a default group whose backend is Weft, and to which init_process_group gave its "
            "store: a replacement could not find one of the script's own"
        )
    name, options, device = dist.get_backend(), backend.options, world.bound_device_id
    groups = list(c10d._world.pg_names)
    c10d._abort_process_group()
    ranks, store = _meet(backend._group.restore(), device)
    for group in groups:
        group.shutdown()

    store.set_timeout(options._timeout)
    _backend.restored_ranks.append(ranks)
    dist.init_process_group(
        name,
        store=dist.PrefixStore("default_pg", store),
        rank=ranks.rank,
        world_size=ranks.size,
        timeout=options._timeout,
        pg_options=options,
        device_id=device,
    )
    c10d._default_pg_init_method = init_method


def join_survivors(timeout: timedelta) -> tuple[dist.Store, int, int]:
    """What PyTorch's rendezvous would give, for a replacement's init_process_group."""
    given = _backend.arguments_of("init_process_group")
    _backend.prepare_process()
    joined = load().Group.of_replacement(given["pg_options"], timeout, "process group 0 (default_pg)")
    ranks, store = _meet(joined, given["device_id"])
    _backend.restored_ranks.append(ranks)
    return store, ranks.rank, ranks.size


def _meet(ranks: Any, device: torch.device | None) -> tuple[Any, dist.Store]:
    """Nothing after this waits for another rank, so a loss is either handled here or seen in a later call."""
    for _ in range(_MOST_ROUNDS):
        try:
            store = _open_store(ranks)
            if device is not None and device.type == "cuda":
                ranks.prepare(device.index)
            ranks.barrier()
        except dist.DistError as error:
            last = error
            failed, ranks = ranks, ranks.restore()
            failed.close()
        else:
            return ranks, store
    raise last


def _open_store(ranks: Any) -> dist.Store:
    """The old one may have gone with rank 0, and holds the keys of groups whose names are used again."""
    if ranks.rank == 0:
        host = os.environ["MASTER_ADDR"]
        store = dist.TCPStore(host, 0, is_master=True, timeout=_PATIENCE_WITH_STORE, wait_for_workers=False)
        ranks.text_of_rank_0(f"{host} {store.port}")
        return store
    host, port = ranks.text_of_rank_0("").split()
    return dist.TCPStore(host, int(port), timeout=_PATIENCE_WITH_STORE)
