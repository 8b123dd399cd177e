"""Loading a whole module or a `Namespace`, which `torch.load` refuses under its default `weights_only`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.api import TRUE, CheckpointFiles, Loaded, Saved, Source, Trace, calls, edits

from .appearances import Appearances
from .matches import Match, idiom

_MODULE_METHODS = ("eval", "train", "parameters", "named_parameters", "state_dict", "modules", "children")
_LIFTING_SWITCH = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def pickled_module_loads(source: Source, kinds: Appearances) -> Iterator[Match]:
    named = source.calls_to(["load", "save"])
    loads = [call for call in named if source.qualified_name(call.func) == "torch.load"]
    if not loads or _lifts_weights_only(source):
        return
    saves = [call for call in named if source.qualified_name(call.func) == "torch.save" and call.args]
    for load in loads:
        if not (calls.omits(load, "weights_only") and calls.omits(load, "pickle_module", 2)):
            continue
        path = _path(source, kinds, calls.argument(load, "f", 0))
        own = [save for save in saves if path and _path(source, kinds, calls.argument(save, "f", 1)) == path]
        if own and all(calls.last_name(getattr(save.args[0], "func", save)) == "state_dict" for save in own):
            continue  # the file holds no module, whatever the script takes it for
        saved_whole = own and all(
            _is_the_same_file(kinds, save, load) and _is_module(kinds, save.args[0]) for save in own
        )
        if saved_whole or _is_used_as_module(source, kinds, load):
            # Unpickling runs code, so it is only turned on for a file that this script writes itself.
            changes = [edits.SetKeyword(load, "weights_only", "False")] if own else []
            subject = "`torch.load` of a whole module without `weights_only`"
            yield idiom("whole-module-load", load, subject, *changes, message="Pass `weights_only=False`")


def pickled_option_loads(trace: Trace) -> Iterator[Match]:
    """The file is seen to hold an `argparse.Namespace`."""
    for load in trace.all(Loaded):
        node = load.site.node
        if load.site.source is not trace.source or not isinstance(node, ast.Call):
            continue
        if not (calls.omits(node, "weights_only") and calls.omits(node, "pickle_module", 2)):
            continue
        files = trace.shared(CheckpointFiles)
        saves = files.writers(load) or files.resumed(load)
        if saves and all(map(_holds_options, saves)) and not _lifts_weights_only(trace.source):
            subject = "`torch.load` of a checkpoint with an `argparse.Namespace`, without `weights_only`,"
            change = edits.SetKeyword(node, "weights_only", "False")
            yield idiom("namespace-load", node, subject, change, message="Pass `weights_only=False`")


def _holds_options(save: Saved) -> bool:
    made = (getattr(part.value, "call", None) for part in save.parts if part.guard is TRUE)
    return any(call and call.name in ("parse_args", "argparse.Namespace") for call in made)


def _lifts_weights_only(source: Source) -> bool:
    constants = [node for node in source.nodes(ast.Constant) if node.value == _LIFTING_SWITCH]
    patches = [node for node in source.named(["load"]) if isinstance(node.ctx, ast.Store)]
    return (
        bool(source.named(["safe_globals", "add_safe_globals"]))
        or any(not isinstance(source.parent(node), ast.Expr) for node in constants)
        or any(given.arg == _LIFTING_SWITCH for given in source.nodes(ast.keyword))
        or any(source.qualified_name(node) == "torch.load" for node in patches)
    )


def _path(source: Source, kinds: Appearances, file: ast.expr | None) -> str:
    for origin in kinds.definitions.of(file) if file else ():
        match source.parent(origin):
            case ast.withitem(ast.Call(ast.Name("open"), [path, *_])):
                return ast.dump(path)
    return ast.dump(file) if file else ""


def _is_the_same_file(kinds: Appearances, save: ast.Call, load: ast.Call) -> bool:
    """Two functions may well call different files `path`."""
    scope = kinds.definitions.scope
    return scope(save) is scope(load) or not isinstance(calls.argument(load, "f", 0), ast.Name)


def _is_module(kinds: Appearances, node: ast.expr) -> bool:
    maker = kinds.of(node).maker
    return maker == "module" or maker.startswith("torch.nn.")


def _is_used_as_module(source: Source, kinds: Appearances, value: ast.expr) -> bool:
    match source.parent(value):
        case ast.Attribute(attr="to" | "cuda" | "cpu") as method if isinstance(
            moved := source.parent(method), ast.Call
        ):
            return _is_used_as_module(source, kinds, moved)
        case ast.Assign([ast.Name(variable)]):
            uses = [
                node
                for node in source.nodes_beside(ast.Name, kinds.definitions.scope(value))
                if node.id == variable
                and isinstance(node.ctx, ast.Load)
                and value in kinds.definitions.of(node)
            ]
            callers = {calls.last_name(getattr(source.parent(use), "func", use)) for use in uses}
            return callers.isdisjoint(("isinstance", "hasattr", "type")) and any(
                _is_run(source, use) for use in uses
            )
    return _is_run(source, value)


def _is_run(source: Source, value: ast.expr) -> bool:
    """It is called, or one of a module's methods is."""
    parent = source.parent(value)
    if isinstance(parent, ast.Attribute) and parent.attr in _MODULE_METHODS:
        value, parent = parent, source.parent(parent)
    return isinstance(parent, ast.Call) and parent.func is value
