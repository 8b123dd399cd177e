"""The process group: who this process is, and the calls that all processes must make."""

from __future__ import annotations

import ast

from torchlint.model.core.guards import TRUE, AtomKind
from torchlint.model.core.values import NONE, Call, External, Object, Sequence, Value, constant, roles
from torchlint.model.torch.checkpoints import StateDict
from torchlint.model.torch.distributed import JOINED, Collective, RankGiven
from torchlint.model.torch.optimizers import Optimizer
from torchlint.semantics import spellings
from torchlint.semantics.registry import function, method
from torchlint.semantics.state import TorchState

GROUP_POSITION = {
    "barrier": 0,
    "monitored_barrier": 0,
    "all_reduce": 2,
    "all_gather": 2,
    "all_gather_object": 2,
    "all_gather_single": 2,
    "_all_gather_base": 2,
    "all_gather_coalesced": 2,
    "all_reduce_coalesced": 2,
    "all_to_all": 2,
    "broadcast": 2,
    "broadcast_object_list": 2,
    "reduce": 3,
    "reduce_scatter": 3,
    "reduce_scatter_single": 3,
    "_reduce_scatter_base": 3,
    "gather": 3,
    "gather_object": 3,
    "scatter": 3,
    "scatter_object_list": 3,
    "all_to_all_single": 4,
}


def _is_default_group(group: Value | None) -> bool:
    if group is None or constant(group, ...) is None:
        return True
    return isinstance(group, External) and group.name.endswith(".WORLD")


def _as_written(call: Call) -> Call:
    """A message speaks of a renamed function by the name that the script uses."""
    written = call.site.source.qualified_name(call.node.func) if isinstance(call.node, ast.Call) else None
    if written is None or spellings.canonical(written) != call.name:
        return call
    twin = call.with_args(call.args)
    twin.name = written
    return twin


@function(*(f"torch.distributed.{name}" for name in GROUP_POSITION))
def _collective(s: TorchState, call: Call) -> None:
    name = call.name.rpartition(".")[2]
    everyone = _is_default_group(call.get(GROUP_POSITION[name], "group"))
    hidden = call.open_args or call.open_keywords
    s.m.emit(
        Collective(name.removeprefix("monitored_"), _as_written(call), everyone and not hidden), call.site
    )
    received = call.get(1 if name == "gather_object" else 0, "object_list")
    if "object" in name and isinstance(received, Sequence):
        # The list now holds what other processes put in it.
        # A state dict that is broadcast is that of the same model in another process.
        stays = [name.startswith("broadcast") and bool(roles(item, StateDict)) for _, item in received.items]
        items = zip(stays, received.items, strict=True)
        s.m.change(received, "items", [old if same else (TRUE, Object(call.node)) for same, old in items])


@function("torch.distributed.new_group")
def _new_group(s: TorchState, call: Call) -> None:
    local = call.open_keywords or "use_local_synchronization" in call.keywords
    s.m.emit(Collective("new_group", call, not local), call.site)


@method(Object, "consolidate_state_dict")
@method(Optimizer, "consolidate_state_dict")
def _consolidate(s: TorchState, optimizer: Object | Optimizer, call: Call) -> None:
    """A `ZeroRedundancyOptimizer` collects its shards."""
    s.m.emit(Collective(call.name, call, everyone=True), call.site)


@function("torch.distributed.init_process_group")
def _join(s: TorchState, call: Call) -> None:
    for _, rank in s.m.options(call.get(4, "rank") or NONE):
        if isinstance(rank, Object):
            s.m.emit(RankGiven(rank), call.site)


@function("torch.distributed.get_rank")
def _rank(s: TorchState, call: Call) -> Value | None:
    if not _is_default_group(call.get(0, "group")):
        return None
    if "rank" not in s.memo:
        s.memo["rank"] = Object(call.node)
        s.memo["rank"].builtin, s.memo["rank"].hint = "number", "rank"
    rank: Object = s.memo["rank"]
    return rank


@function("torch.distributed.is_initialized", "torch.distributed.is_available")
def _is_joined(s: TorchState, call: Call) -> Value:
    if call.name not in s.memo:
        flag = s.memo[call.name] = Object(call.node)
        flag.builtin, flag.truth = "bool", s.m.space.fresh(AtomKind.FREE, call.node, JOINED)
    joined: Object = s.memo[call.name]
    return joined
