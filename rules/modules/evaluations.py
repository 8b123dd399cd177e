"""Whether a call in training mode is an evaluation."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    FALSE,
    NONE,
    AtomKind,
    Class,
    Const,
    Escaped,
    Function,
    Guard,
    Mapping,
    ModeSet,
    Module,
    ModuleBuilt,
    ModuleCalled,
    Object,
    OptimizerBuilt,
    Related,
    Run,
    Sequence,
    Site,
    Source,
    StateDict,
    StateLoaded,
    Stored,
    Trace,
    UnseenCall,
    Value,
    alternatives,
    calls,
    calls_method,
    contents,
    guesses,
    mentions,
)

from ..shared import layer_kinds, module_use
from . import active_layers
from .looped_data import is_held_out, is_loader

_CONVERSIONS = ("to", "half", "float", "double", "bfloat16")


def is_in_its_first_mode(trace: Trace, call: ModuleCalled, root: Module) -> bool:
    """For a function that nothing calls. One for a single batch leaves the mode to the loop that does."""
    if guesses.ONE_STEP.fits(getattr(call.run.function, "name", "")):
        return False
    return _is_never_switched(trace, call, root) or _is_left_training_by_its_owner(trace, call, root)


def _is_never_switched(trace: Trace, call: ModuleCalled, root: Module) -> bool:
    """A global or an attribute is in the mode that it was built in, if the file never sets one."""
    if root.built is None or root.value.is_parameter or not root.confirmed or trace.shared(_sets_modes):
        return False
    if any(event.module is root and event.run is call.run for event in trace.all(ModuleBuilt)):
        return False
    return not any(
        event.call is not None and isinstance(event.role, Module) and event.role.overlaps(root)
        for event in trace.all(Escaped)
        if not _gives_only_functions(event)
    )


def _is_left_training_by_its_owner(trace: Trace, call: ModuleCalled, root: Module) -> bool:
    """A trainer builds its own model, and has no method through which a caller would switch it."""
    run, owner = call.run, call.run.instance
    if run.kind != "method" or run.function is None or owner is None or owner.cls is None or owner.role:
        return False
    name = run.function.name
    if name.startswith("_") or not guesses.EVALUATING_FUNCTION.fits(name) or call.in_eval_mode:
        return False
    built = [each.run for each in trace.all(ModuleBuilt) if each.module is root]
    if not any(each.kind == "class" and each.instance is owner for each in built) or owner.cls.unseen_bases:
        return False
    escapes = (each for each in trace.before(call, Escaped) if each.call and each.run in (run, *built))
    if any(isinstance(each.role, Module) and each.role.overlaps(root) for each in escapes):
        return False
    changes = [each for each in trace.all(ModeSet) if each.module.overlaps(root) and ~each.training]
    harmless = {each.site.node for each in changes if _serves_its_own_method(trace, each, run)}
    return harmless.issuperset((*_switches_to_eval(owner.cls), *(each.site.node for each in changes)))


def _serves_its_own_method(trace: Trace, change: ModeSet, other: Run) -> bool:
    """As opposed to one in a method such as `eval` or `load`, which callers run before the other."""
    later = (each for each in trace.after(change, ModuleCalled) if each.run is change.run)
    is_apart = change.run.kind == "method" and change.run is not other
    return is_apart and any(each.module.overlaps(change.module) for each in later)


def _switches_to_eval(cls: Class) -> Iterator[ast.Call]:
    for base in cls.mro:
        source = base.scope.unit.source
        for node in source.calls_to(["eval", "train"]) if source else ():
            is_own = source is not None and base.definition in source.ancestors(node)
            if is_own and (calls.last_name(node.func) == "eval" or node.args or node.keywords):
                yield node


def _gives_only_functions(escape: Escaped) -> bool:
    """As `Interface(predict, "image")` does. What they would do to the model is in view."""
    given = [each for value in (escape.call.values() if escape.call else ()) for _, each in contents(value)]
    others = (each for each in given if not isinstance(each, (Function, Const)))
    is_plain = all(
        isinstance(each, Object) and each.call and not each.role and not each.cls for each in others
    )
    return is_plain and not escape.own_method and any(isinstance(each, Function) for each in given)


def _sets_modes(trace: Trace) -> bool:
    switches = (call.func for call in trace.source.calls_to(["eval", "train"]))
    return bool(trace.all(ModeSet, hypothetical=True)) or any(
        isinstance(each, ast.Attribute) for each in switches
    )


def may_have_been_switched(trace: Trace, call: ModuleCalled) -> bool:
    """An `eval()` came last, on a path that we can no longer compare with the call's."""
    if all(atom.kind is not AtomKind.LOST for atom in call.guard.atoms):
        return False
    return any(not change.training for change in trace.shared(module_use.Uses).mode_changes(call)[:1])


def follows_training(trace: Trace, call: ModuleCalled) -> bool:
    """Whether the model was trained, and nothing has set its mode since."""
    uses = trace.shared(module_use.Uses)
    trained = [each for each in uses.differentiated if each.module is call.module and each.precedes(call)]
    if not trained:
        return False
    last = max(trained, key=lambda each: each.index)
    return not any(change.module.overlaps(call.module) for change in trace.between(last, call, ModeSet))


def only_looked_at(trace: Trace, call: ModuleCalled) -> Guard:
    """Where its result is only looked at."""
    # A context that we cannot see into may switch gradients off, which is no evidence that it does.
    doubts = frozenset(atom for atom in call.grad_enabled.atoms if atom.kind is AtomKind.DOUBTFUL)
    enabled = call.grad_enabled.sometimes(doubts)
    if not call.guard.implies(enabled):
        return call.guard & ~enabled
    uses = trace.shared(module_use.Uses)
    if call in uses.differentiated or _pass_of(call) in trace.shared(_trained_sites) or not call.result:
        return FALSE
    entry = module_use.caller_outside(call)
    if entry.node in trace.shared(_trained_entries):
        return FALSE
    if not uses.is_apart_from_training(call) or call in uses.graph_kept:
        return FALSE
    # In a function for scoring, what gets the result is a metric unless its name says otherwise.
    is_scoring = guesses.ONLY_SCORES.fits(getattr(entry.function, "name", ""))
    runs_once = call.run.kind == "module" and call.iteration is None
    is_scoring = is_scoring or (runs_once and trace.shared(_only_infers))
    is_scoring = is_scoring or any(is_held_out(each.loop.iterable) for each in call.iterations)
    handed_over = trace.shared(_given_to_train) if is_scoring else uses.graph_handed_over
    return FALSE if call in handed_over else call.guard


def _only_infers(trace: Trace) -> bool:
    """The script loads weights, and nothing in it speaks of training."""
    optimizers = trace.all(OptimizerBuilt, hypothetical=True)
    if optimizers or trace.shared(module_use.Uses).backwards:
        return False
    speaks = guesses.MAY_DIFFERENTIATE.fits(*mentions(trace.source).callees)
    return bool(trace.all(StateLoaded)) and not speaks


def _given_to_train(trace: Trace) -> set[ModuleCalled]:
    unseen = (each for each in trace.all(UnseenCall) if guesses.MAY_DIFFERENTIATE.fits(each.call.name))
    return trace.shared(module_use.Uses).calls_given_to(unseen)


def _trained_sites(trace: Trace) -> set[ast.AST]:
    return {_pass_of(call) for call in trace.shared(module_use.Uses).differentiated}


def _trained_entries(trace: Trace) -> set[ast.AST]:
    """All that one `model.get_loss(batch)` runs with gradients is trained, if any of it is seen to be."""
    trained = trace.shared(module_use.Uses).differentiated
    outside = ((each, module_use.caller_outside(each)) for each in trained)
    return {site.node for each, site in outside if site is not each.site}


def _pass_of(call: ModuleCalled) -> ast.AST:
    """The layers under one `model.forward(x)` are one pass, even where we lose the graph between them."""
    site = call.site
    while site.caller is not None and getattr(site.function, "name", "") == "forward":
        site = site.caller
    return site.node


def whole_block(site: Site) -> ast.stmt:
    """The evaluation as a whole: the outermost loop or `with` around the call that holds no training."""
    block = site.statement
    for outer in site.source.ancestors(block):
        if isinstance(outer, (ast.FunctionDef, ast.Module)):
            break
        found = mentions(site.source, outer)
        if "step" in found.methods or guesses.TRAINING_CALL.fits(*found.callees):
            break
        if isinstance(outer, (ast.For, ast.While, ast.With)):
            block = outer
    return block


def is_read(call: ModuleCalled, site: Site) -> bool:
    """Calls that refresh batch norm, time the model or probe a shape make no use of the values."""
    frames = list(call.site.stack())
    if any(getattr(each.function, "name", "") == "__init__" for each in frames[: frames.index(site) + 1]):
        return False
    is_misfit = site is call.site and _cannot_unpack(site.source.parent(site.node), call.result)
    if site.is_statement or is_misfit:
        return False
    tests = (each for each in frames if guesses.UNIT_TEST.fits(getattr(each.function, "name", "")))
    return not any(map(_gives_only_shapes, (site, *tests)))


def _gives_only_shapes(site: Site) -> bool:
    source = site.source
    reads: list[ast.AST] = [site.node]
    parent = source.parent(_with_subscripts(source, site.node))
    targets = getattr(parent.targets[0], "elts", parent.targets) if isinstance(parent, ast.Assign) else []
    if targets and all(isinstance(target, ast.Name) for target in targets):
        names = {target.id for target in targets}
        repeats = bool(source.loops_around(site.node))
        reads = [
            node
            for node in source.nodes(ast.Name)
            if node.id in names
            and (repeats or node.lineno > site.line or source.enclosing_function(node) is not site.function)
            and isinstance(node.ctx, ast.Load)
            and any(target in source.binders(node.id, node) for target in targets)
        ]
    return all(_is_only_measured(source, node) for node in reads)


def _cannot_unpack(statement: ast.AST | None, result: Value | None) -> bool:
    """The model is a candidate that this branch is not meant for, and we lose what becomes of its results."""
    items = result.plain() if isinstance(result, Sequence) else None
    match statement:
        case ast.Assign([ast.Tuple(targets)]) if items is not None:
            return len(items) != len(targets) and not any(isinstance(each, ast.Starred) for each in targets)
    return False


def _with_subscripts(source: Source, node: ast.AST) -> ast.AST:
    while isinstance(user := source.parent(node), ast.Subscript) and user.value is node:
        node = user
    return node


def _is_only_measured(source: Source, node: ast.AST) -> bool:
    """As in `out.shape`, `out[0].size()` and `[each.shape for each in out]`."""
    node = _with_subscripts(source, node)
    user = source.parent(node)
    if isinstance(user, (ast.For, ast.comprehension)) and user.iter is node and type(user.target) is ast.Name:
        items = (each for each in source.named([user.target.id]) if each is not user.target)
        within = (isinstance(user, ast.comprehension) and source.parent(user)) or user
        return all(_is_only_measured(source, each) for each in items if within in source.ancestors(each))
    return calls.last_name(user or node) in ("shape", "size")


def reports_otherwise(trace: Trace, call: ModuleCalled) -> bool:
    """Some models give their results to a hook, keep them, or put them into the dict that they get."""
    if _is_read_from_attributes(trace, call):
        return True
    function = call.site.function
    if not call.grad_enabled and calls_method(call.site.source, function, "register_forward_hook"):
        return bool(trace.before(call, StateLoaded))
    given = [each for value in call.call.values() for _, each in alternatives(value) if type(each) is Mapping]
    inside = trace.shared(module_use.Uses).within(call) if given else ()
    return any(isinstance(event, Stored) and event.holder in given for event in inside)


def _is_read_from_attributes(trace: Trace, call: ModuleCalled) -> bool:
    """As in `model.forward()` and then `model.generated`."""
    site = call.site
    if not site.is_statement or call.result is not NONE:
        return False
    inside = trace.shared(module_use.Uses).within(call)
    kept = {each.key for each in inside if isinstance(each, Stored) and each.holder is call.module.value}
    reads = (each for each in site.source.nodes_beside(ast.Attribute, site.body) if each.attr in kept)
    return any(each.lineno > site.line and not _is_only_measured(site.source, each) for each in reads)


def worth_evaluating(trace: Trace, call: ModuleCalled, root: Module) -> list[Related] | None:
    """What shows that this is no smoke test of random weights. None if nothing does."""
    uses = trace.shared(module_use.Uses)
    parts = set(layer_kinds.parts_of(root))
    parts.update(filter(None, [active_layers.network_around(part) for part in parts]))
    for load in trace.all(StateLoaded):
        if load.owner.role in parts and load.index < call.index and trace.possible(load, call):
            is_built_in = any(getattr(at.function, "name", "") == "__init__" for at in load.site.stack())
            is_copied = isinstance(getattr(load.state, "role", None), StateDict)
            if (is_built_in or is_copied) and _is_tried_on_noise(trace, call):
                continue  # a smoke test of a class that loads its own backbone, or of two that must agree
            return [Related(load.site, "loading weights leaves it in training mode")]
    for trained in uses.differentiated:
        if trained.module in parts and trained.precedes(call) and trace.possible(trained, call):
            return [Related(module_use.caller_outside(trained), "it is trained here")]
    built = [Related(root.built.site, "it starts in training mode")] if root.built else []
    if any(guesses.UNIT_TEST.fits(getattr(frame.function, "name", "")) for frame in call.site.stack()):
        # A test asks a factory for one model, and we may not see which.
        parts = {
            part
            for part in parts
            if all(call.guard.implies(link.guard) for each in part.lineage() for link in each.parents)
        }
    if any(part.pretrained or (part.stands_for and part.stands_for.pretrained) for part in parts):
        return None if _is_tried_on_noise(trace, call) else built
    if call.run.kind != "module" or call.grad_enabled:
        return None
    named = any(
        guesses.EVALUATING_FUNCTION.fits(getattr(frame.function, "name", "")) for frame in call.site.stack()
    )
    over_data = any(is_loader(it.loop.iterable) for it in call.iterations)
    is_for_real = (named or over_data) and not _is_given_noise(trace, call)
    return built if is_for_real or _is_expected_to_repeat(trace, call) else None


def _is_tried_on_noise(trace: Trace, call: ModuleCalled) -> bool:
    return (call.is_smoke_test or bool(call.grad_enabled)) and _is_given_noise(trace, call)


def _is_given_noise(trace: Trace, call: ModuleCalled) -> bool:
    """As in `model(torch.randn(1, 3, 224, 224).cuda())`, which only shows that the shapes fit."""
    entry = module_use.caller_outside(call)
    given = call.call.args
    if entry is not call.site:  # as `model.encode(x)`
        given = next((each.call.args[1:] for each in trace.sight.entered if each.call.site is entry), given)
    origin = getattr(given[0].role, "origin", None) if given else None
    while origin is not None and origin.name in _CONVERSIONS and origin.operands:
        origin = origin.operands[0].tensor.origin
    return origin is not None and origin.name in ("rand", "randn", "randint")


def _is_expected_to_repeat(trace: Trace, call: ModuleCalled) -> bool:
    """The model runs twice, and the script asserts that the results agree."""
    source = call.site.source
    scope = call.site.function or source.tree
    if not any(
        scope in source.ancestors(check)
        and (calls.last_name(check.func) == "assert_close" or isinstance(source.parent(check), ast.Assert))
        for check in source.calls_to(["equal", "allclose", "assert_close"])
    ):
        return False
    calls_made = [other for other in trace.shared(module_use.Uses).calls if other.run is call.run]
    return len(calls_made) > 1 and all(other.module is call.module for other in calls_made)


def is_left_by_another_evaluation(trace: Trace, call: ModuleCalled) -> bool:
    """Each `eval()` before it had a use of its own, so none was put there to choose this call's mode."""
    uses = trace.shared(module_use.Uses)
    own = {frame.node for frame in call.site.stack()}
    switches = [each for each in uses.mode_changes(call) if not each.training]
    return all(
        each.site.caller is not None
        and each.site.caller.node not in own
        and any(other.module.overlaps(each.module) for other in trace.between(each, call, ModuleCalled))
        for each in switches
    )
