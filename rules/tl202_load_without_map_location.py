import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from torchlint.api import (
    Checkpoint,
    CheckpointUsed,
    Device,
    Finding,
    Fix,
    Loaded,
    ModuleMoved,
    Related,
    Stored,
    Trace,
    calls,
    contents,
    edits,
    expression_for,
    has_mapped_twin,
    rule,
)

_CHECKPOINT = re.compile(
    r"check_?point|ckpt|chkpt|state_?dict|snapshot|pretrain|resume|optimizer|weights|(?<![a-z])(model|net)s?(?![a-z])",
    re.IGNORECASE,
)
_PLAIN_DATA = re.compile(
    r"data|vocab|label|feat|embed|cache|output|result|pred|stat(s|istic)|opts?$|args|config|cfg|class|sample|dir$|root$",
    re.IGNORECASE,
)
_SETTING = re.compile(
    r"epoch|step|iter|round|session|best|acc|prec|loss|score|metric|^lr$|rate|args|opts?$|config|cfg|arch|name|"
    r"mode$|version|num|size|count|seed|time|^it$",
    re.IGNORECASE,
)
_KEEPS_TENSORS = re.compile(r"ema|avg|average|swa|buffer|replay|memory|queue", re.IGNORECASE)


@rule("TL202", "load-without-map-location", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    loads = trace.all(Loaded, asides=True)
    uses: dict[Loaded, list[CheckpointUsed]] = defaultdict(list)
    for use in trace.all(CheckpointUsed, asides=True):
        uses[use.checkpoint.load].append(use)
    by_place: dict[ast.AST, list[Loaded]] = defaultdict(list)
    for load in loads:
        by_place[load.site.node].append(load)

    for same in by_place.values():
        unmapped = [load for load in same if not load.mapped]
        if (
            not unmapped
            or all(has_mapped_twin(trace, load) for load in unmapped)
            or trace.is_dead(unmapped[0].site.node)
        ):
            continue
        for load in unmapped:
            proof = [
                use
                for use in uses[load]
                if use.use in ("state", "assigned", "module") or _is_indexed_like_one(use)
            ]
            named = _is_named_like_one(load)
            if load.site.source is not trace.source and (
                named or any(any(frame is load.site.caller for frame in use.site.stack()) for use in proof)
            ):
                continue  # its own file sees enough
            if proof or named:
                yield from trace.finding(
                    load.site,
                    "`torch.load` without `map_location` puts a checkpoint back on the device that saved it, "
                    "and raises on a machine without that GPU",
                    [
                        Related(use.site, "it is used as a checkpoint here")
                        for use in proof[:1]
                        if use.site.line != load.site.line or use.site.source is not load.site.source
                    ],
                    _fix(
                        trace, load, all(_only_feeds_state(trace, other, uses[other]) for other in unmapped)
                    ),
                )
                if load.site.source is trace.source:
                    break


def _is_indexed_like_one(use: CheckpointUsed) -> bool:
    key = use.checkpoint.keys[0] if use.checkpoint.keys else None
    return isinstance(key, str) and (key == "epoch" or _looks_like_checkpoint(key))


def _looks_like_checkpoint(name: str) -> bool:
    return _CHECKPOINT.search(name) is not None and _PLAIN_DATA.search(name) is None


def _is_named_like_one(load: Loaded) -> bool:
    """By the variable that takes it, or else by the last part of the file's name."""
    source, node = load.site.source, load.site.node
    parent = source.parent(node)
    variable = calls.last_name(parent.targets[0]) if isinstance(parent, ast.Assign) else ""
    if _CHECKPOINT.search(variable) or _PLAIN_DATA.search(variable):
        return _looks_like_checkpoint(variable)
    file = calls.argument(node, "f", 0) if isinstance(node, ast.Call) else None
    while isinstance(file, (ast.BinOp, ast.Call, ast.JoinedStr, ast.Subscript)):
        if isinstance(file, ast.BinOp):
            file = file.left if isinstance(file.op, ast.Mod) else file.right
        elif isinstance(file, ast.JoinedStr):
            file = ast.Constant(
                "".join(str(part.value) for part in file.values if isinstance(part, ast.Constant))
            )
        elif isinstance(file, ast.Subscript):
            file = file.slice
        elif isinstance(file.func, ast.Attribute) and file.func.attr == "format":
            file = file.func.value
        else:
            file = file.args[-1 if calls.last_name(file.func) == "join" else 0] if file.args else None
    name = str(file.value) if isinstance(file, ast.Constant) else calls.last_name(file) if file else ""
    return _looks_like_checkpoint(
        name.rpartition("/")[2].rpartition(".")[0] or name.rpartition("/")[2]
    ) or name.endswith(".ckpt")


def _only_feeds_state(trace: Trace, load: Loaded, uses: list[CheckpointUsed]) -> bool:
    def holds_tensors(part: object) -> bool:
        if not isinstance(part, Checkpoint) or part.load is not load:
            return False
        return not any(
            isinstance(key, str) and _SETTING.search(key) and not _CHECKPOINT.search(key)
            for key in part.keys[:1]
        )

    for use in uses:
        keeps = use.receiver is not None and _KEEPS_TENSORS.search(use.receiver.hint)
        # Arithmetic on a part leaves a mark among its parts.
        computed = any(isinstance(key, tuple) and len(key) > 1 for key in use.checkpoint.value.parts or ())
        if holds_tensors(use.checkpoint) and (use.use not in ("indexed", "state") or keeps or computed):
            return False
    leaving = [run.result for run in trace.runs if run.result is not None]
    leaving += [e.value for e in trace.after(load, Stored) if e.key is not None and e.holder is not None]
    if any(holds_tensors(item.role) for value in leaving for _, item in contents(value)):
        return False
    return any(use.use == "state" for use in uses)


def _fix(trace: Trace, load: Loaded, safe: bool) -> Fix | None:
    call = load.site.node
    if not isinstance(call, ast.Call) or load.site.source is not trace.source or calls.is_unpacked(call):
        return None
    old = trace.target < (0, 4, 0) or not trace.can_run((0, 4, 0))
    if safe or old:
        code = "lambda storage, location: storage" if old else '"cpu"'
        return Fix("Load onto the CPU", [edits.SetKeyword(call, "map_location", code)], safe)
    destinations = {place.source for move in trace.all(ModuleMoved) for _, place in move.after}
    device = expression_for(
        trace,
        load.site.statement,
        lambda value: (
            isinstance(value.role, Device)
            or (value in destinations and "device" in getattr(value, "hint", ""))
            or str(getattr(value, "value", "")).partition(":")[0] in ("cuda", "cpu")
        ),
    )
    if device is not None:
        edit = edits.SetKeyword(call, "map_location", "$device", {"device": device})
    else:
        edit = edits.SetKeyword(call, "map_location", 'None if ${torch.cuda.is_available}() else "cpu"')
    return Fix("Load onto the script's own device", [edit], safe=False)
