"""Commutes: a model's move goes up past code that neither leaves the block nor touches what the move does."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from torchlint.fixing.proofs import variables
from torchlint.fixing.proofs.code import OWN_CODE, Code, Region, running_nodes
from torchlint.fixing.proofs.coverage import Coverage, is_covered
from torchlint.fixing.proofs.handlers import may_go_on
from torchlint.fixing.proofs.memory import memory_roots
from torchlint.fixing.proofs.unwalked import runs_unwalked_code
from torchlint.knowledge.layers import CALLED_ON_SUBMODULES
from torchlint.knowledge.wrappers import DATA_PARALLEL
from torchlint.model.core.events import Escaped, Event, Iterated, Stored, UnseenCall
from torchlint.model.core.grades import SEEN
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import (
    Call,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Value,
    alternatives,
    contents,
)
from torchlint.model.core.values import Sequence as Listing
from torchlint.model.report import edits
from torchlint.model.report.findings import Proof
from torchlint.model.torch.checkpoints import Saved, StateLoaded
from torchlint.model.torch.devices import Device
from torchlint.model.torch.modules import ModeSet, ModuleBuilt, ModuleMoved
from torchlint.model.torch.optimizers import GradientsCleared, GroupAdded, Optimizer, OptimizerBuilt
from torchlint.model.torch.placement import ArrayTaken, DeviceUsed
from torchlint.model.torch.roles import Module, Operation, Tensor
from torchlint.model.torch.tensors import GradFlagSet
from torchlint.model.torch.wrappers import Wrapped
from torchlint.syntax import calls
from torchlint.syntax.source import Source

_BUILTINS = "list tuple dict set len filter sum any all zip enumerate range sorted int float str id super"
_MODULE_METHODS = "parameters named_parameters children named_children modules named_modules"
_DEVICE_BLIND = frozenset(
    {OWN_CODE, "torch.load", "torch.device", "torch.cuda.is_available", "torch.cuda.device_count"}
    | {f"builtins.{name}" for name in f"{_BUILTINS} isinstance print".split()}
    | {
        f"Module.{name}"
        for name in f"{_MODULE_METHODS} train eval requires_grad_ state_dict load_state_dict to cuda".split()
    }
    | {f"Optimizer.{name}" for name in ("state_dict", "load_state_dict", "add_param_group", "zero_grad")}
    | {"Scheduler.load_state_dict", "Checkpoint.get", "itertools.chain"}
)
_DEVICE_BLIND_FAMILIES = (
    *("torch.nn.init.", "torch.rand", "torch.zeros", "torch.ones", "torch.tensor", "Tensor."),
    *("os.path.", "math.", "logging.", "str.", "list.", "dict.", "super."),
)
_PLAIN_CLASSES = re.compile(r"torch\.(nn|optim|optim\.lr_scheduler|utils\.data)\.[A-Z]\w*")
_SAME_ON_ANY_DEVICE = "requires_grad requires_grad_ dim ndim ndimension shape size numel".split()
_LEAVING_WEIGHTS_ALONE = (
    *(GroupAdded, Iterated, GradFlagSet, ModeSet, GradientsCleared, StateLoaded),
)  # fmt: skip
_ARITHMETIC = ("math.", *(f"builtins.{name}" for name in ("min", "max", "abs", "pow", "float", "int", "id")))


def move_commutes(
    trace: Trace, move: ModuleMoved, frame: Site, anchor: ast.stmt, changes: Sequence[edits.Edit]
) -> Proof | None:
    """For edits that make the move happen before `anchor`. `frame` is where `anchor`'s function makes it."""
    source, code = trace.source, trace.shared(Code)
    if not is_plain_move(trace, move) or not is_covered(trace, anchor) or may_go_on(move.site):
        return None
    lifted: list[ast.AST] = [edit.statement for edit in changes if isinstance(edit, edits.Move)]
    lifted += [part for edit in changes if isinstance(edit, edits.Insert) for part in edit.parts.values()]
    if frame is move.site and isinstance(frame.node, ast.Call):
        lifted += [*frame.node.args, *frame.node.keywords]
    early = Region(trace, [(source, node) for node in lifted])
    frames = [*takewhile(lambda site: site is not frame, move.site.stack()), frame]
    if early.entered or not all(_runs_once(site, anchor, early) for site in frames):
        return None
    passed = Region(
        trace,
        [
            (site.source, node)
            for site in frames
            for node in _before(site, anchor if site is frame else None)
            if node not in early.own
        ],
    )
    weights = _Weights(trace, move.module.unwrapped())
    tests = [
        (site.source, outer.test)
        for site in frames
        for outer in _around(site, anchor)
        if isinstance(outer, ast.If)
    ]
    holds = (
        passed.is_followed
        and not trace.shared(runs_unwalked_code)
        and _may_raise_later(trace, passed)
        and all(_is_only_arithmetic(*each) for each in _run_unseen(code, passed))
        and not any(weights.is_shared_by(taken) for taken in trace.before(move, ArrayTaken))
        and not any(_leaves(home, node, passed) for node, home in passed.nodes.items())
        and all(_is_device_blind(call, callees) for _, call, callees in passed.calls())
        and all(map(weights.is_left_alone, passed.events))
        and all(weights.is_plain_use(home, node) for node, home in passed.nodes.items())
        and not _conflict(code, weights, early, passed)
        and not _conflict(code, weights, Region(trace, tests), passed)
    )
    return Proof.COMMUTES if holds else None


def is_plain_move(trace: Trace, move: ModuleMoved) -> bool:
    """Torch's own move of a module that it is seen to be, with no change of dtype."""
    call, module = move.call, move.module.unwrapped()
    if (
        call is None
        or module.grade is not SEEN
        or trace.shared(Code).has_hooks
        or call.open_args
        or call.open_keywords
    ):
        return False
    classes = [part.value.cls for part in module.subtree() if part.value.cls is not None]
    if any(cls.lookup(name) for cls in classes for name in CALLED_ON_SUBMODULES):
        return False
    return names_only_a_device(call)


def names_only_a_device(move: Call) -> bool:
    """`to` also takes a dtype, or a tensor for its dtype."""
    given = [*move.args, *(value for name, value in move.keywords.items() if name != "non_blocking")]
    options = [value for argument in given for _, value in alternatives(argument)]
    is_device = all(
        isinstance(value.role, Device)
        or isinstance(value, Const)
        or getattr(value, "builtin", "")
        or (value.role is None and getattr(value, "is_option", False))
        for value in options
    )
    return len(given) <= 1 and (is_device or move.name == "cuda" or "device" in move.keywords)


def _around(site: Site, anchor: ast.stmt) -> Iterator[ast.AST]:
    """The nodes between a site and the anchor's block, or the top of its function."""
    ends = {*site.source.ancestors(anchor), site.source.body_around(site.node)}
    return takewhile(lambda outer: outer not in ends, site.source.ancestors(site.node))


def _runs_once(site: Site, anchor: ast.stmt, early: Region) -> bool:
    plain = (ast.If, ast.Assign, ast.AnnAssign, ast.Expr, ast.Return, ast.Call, ast.Attribute, ast.keyword)
    return all(isinstance(outer, plain) or outer in early.own for outer in _around(site, anchor))


def _before(site: Site, anchor: ast.stmt | None) -> Iterator[ast.AST]:
    """What its function runs between the anchor, or else its own start, and the call at the site."""
    source, call = site.source, site.node
    home, low = source.body_around(call), variables.start(anchor) if anchor else (0, 0)
    inner: ast.AST = call
    for outer in source.ancestors(call):
        other_arm = outer.body if isinstance(outer, ast.If) and inner in outer.orelse else []
        for sibling in ast.iter_child_nodes(outer):
            is_code = isinstance(sibling, ast.stmt) or (isinstance(sibling, ast.expr) and outer is not home)
            is_target = isinstance(getattr(sibling, "ctx", None), ast.Store)
            if (
                is_code
                and not is_target
                and sibling not in other_arm
                and low <= variables.start(sibling) < variables.start(inner)
            ):
                yield sibling
        if outer is home:
            break
        inner = outer
    if isinstance(call, ast.Call):
        yield from (*call.args, *call.keywords, getattr(call.func, "value", call.func))


def _may_raise_later(trace: Trace, passed: Region) -> bool:
    """An error that now comes after the move must end the program, and must not be the check for a GPU."""
    if not any(isinstance(node, (ast.Raise, ast.Assert)) for node in passed.nodes):
        return True
    tests = [node.test for node in passed.nodes if isinstance(node, (ast.If, ast.Assert))]
    names = {calls.last_name(node) for test in tests for node in ast.walk(test)}
    return trace.shared(Coverage).is_program and names.isdisjoint({"is_available", "device_count"})


def _run_unseen(code: Code, passed: Region) -> Iterator[tuple[Source, ast.AST]]:
    """Callbacks that the code hands over, and generators from before it that it may use up."""
    for node, source in passed.nodes.items():
        for value in (
            code.values(node) if isinstance(source.parent(node), (ast.Call, ast.keyword, ast.For)) else ()
        ):
            if type(value) is Function and getattr(source.parent(node), "func", None) is not node:
                yield value.scope.unit.source or source, value.definition
            elif (
                isinstance(made := getattr(value, "node", None), ast.GeneratorExp)
                and made not in passed.nodes
            ):
                yield source, made.elt


def _is_only_arithmetic(source: Source, code: ast.AST) -> bool:
    for node in ast.walk(code):
        if isinstance(node, ast.Call) and not (source.qualified_name(node.func) or "").startswith(
            _ARITHMETIC
        ):
            return False
        if isinstance(node, (ast.Attribute, ast.Subscript)) and (
            not isinstance(node.ctx, ast.Load) or calls.last_name(node) in ("device", "is_cuda", "data")
        ):
            return False
    return not any(isinstance(node, (ast.Global, ast.Nonlocal)) for node in ast.walk(code))


def _leaves(source: Source, node: ast.AST, passed: Region) -> bool:
    if isinstance(node, ast.Raise):
        error = calls.last_name(getattr(node.exc, "func", node.exc) or node)
        return not error.endswith(("Error", "Exception"))
    if isinstance(node, (ast.Break, ast.Continue)):
        return not any(loop in passed.nodes for loop in source.loops_around(node)[:1])
    if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom)):
        return node in passed.own
    # An import runs code, which may choose the GPU. The others bind names, or swallow errors.
    return isinstance(node, (ast.Await, ast.Import, ast.ImportFrom, ast.With, ast.Delete, ast.Match, ast.Try))


def _is_device_blind(call: ast.Call, callees: set[str]) -> bool:
    keeps_tensors = calls.last_name(call.func) == "load_state_dict" and (not calls.omits(call, "assign", 2))
    return not keeps_tensors and all(
        each in _DEVICE_BLIND or each.startswith(_DEVICE_BLIND_FAMILIES) or _PLAIN_CLASSES.fullmatch(each)
        for each in callees
    )


class _Weights:
    """The tensors that the move takes along."""

    def __init__(self, trace: Trace, module: Module) -> None:
        self._code, self._wraps, self._module = trace.shared(Code), trace.all(Wrapped), module

    def is_left_alone(self, event: Event) -> bool:
        if isinstance(event, (UnseenCall, Saved)) or (isinstance(event, DeviceUsed) and event.module is None):
            return False
        if isinstance(event, (ModuleBuilt, ModuleMoved, Wrapped)):
            outer = event.wrapper if isinstance(event, Wrapped) else event.module
            by_wrapper = isinstance(event, ModuleMoved) and event.call is None
            is_wrapping = outer.layer == DATA_PARALLEL and not isinstance(event, ModuleMoved)
            return by_wrapper or is_wrapping or not self._concerns(outer)
        if isinstance(event, Escaped) and any(
            each.site.node is event.site.node and each.wrapper.layer == DATA_PARALLEL for each in self._wraps
        ):
            return True
        if isinstance(event, OptimizerBuilt):
            return event.optimizer.grade is SEEN and event.optimizer.value.cls is None
        if isinstance(event, Stored):
            return not self._concerns(getattr(event.holder, "role", None))
        if isinstance(event, Operation) and (
            event.unknown or any(each.tensor.grade is not SEEN for each in event.operands)
        ):
            return False
        if isinstance(event, StateLoaded):
            return event.owner.grade is SEEN
        subjects = (
            [*vars(event).values(), *(each.tensor for each in event.operands)]
            if isinstance(event, Operation)
            else vars(event).values()
        )
        roles = (each.role if isinstance(each, Value) else each for each in subjects)
        return isinstance(event, _LEAVING_WEIGHTS_ALONE) or not any(map(self._concerns, roles))

    def is_plain_use(self, source: Source, node: ast.AST) -> bool:
        """A weight may be listed, frozen and asked for its shape. Nothing unseen may be written to."""
        values, user = self._code.values(node), source.parent(node)
        is_written_to = (
            isinstance(getattr(user, "ctx", None), ast.Store) and getattr(user, "value", None) is node
        )
        if is_written_to and not all(_takes_writes_quietly(value, user) for value in values):
            return False
        if (
            isinstance(user, ast.Call)
            and user.func is not node
            and self._code.callees(source, user) & {"builtins.print", "builtins.str", "str.format"}
        ):
            return not any(self._is_weight(item) for value in values for _, item in contents(value))
        if isinstance(user, ast.Assign) and not all(
            isinstance(each, (ast.Name, ast.Attribute)) for each in user.targets
        ):
            return not any(self._is_weight(item) for value in values for _, item in contents(value))
        if not any(map(self._is_weight, values)):
            return True
        if isinstance(user, ast.Call):
            return self._code.callees(source, user) <= {OWN_CODE, "list.append", "builtins.id"}
        if isinstance(user, ast.Attribute):
            return user.attr in _SAME_ON_ANY_DEVICE
        return isinstance(user, (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp))

    def is_shared_by(self, taken: ArrayTaken) -> bool:
        return self._concerns(taken.tensor)

    def is_model(self, node: ast.AST) -> bool:
        values = self._code.values(node)
        return (
            bool(values)
            and all(isinstance(value.role, Module) for value in values)
            and any(self._concerns(value.role) for value in values)
        )

    def _is_weight(self, value: Value) -> bool:
        if isinstance(value.role, Tensor) and self._concerns(value.role):
            return True
        owner = getattr(value, "owner", None)
        if owner is None or isinstance(value.role, Module):
            return False
        return self._concerns(owner.role) or isinstance(owner.role, Optimizer) or self._is_weight(owner)

    def _concerns(self, role: object) -> bool:
        if isinstance(role, Tensor) and any(
            self._concerns(root) for root in memory_roots(role) if root is not role
        ):
            return True
        module = role.stands_for or role.module if isinstance(role, Tensor) else role
        return isinstance(module, Module) and (module.stands_for or module).overlaps(self._module)


def _takes_writes_quietly(holder: Value, target: ast.AST | None) -> bool:
    """Not `os.environ`, say, nor a setting of torch, nor an object's `__dict__`."""
    if isinstance(target, ast.Subscript):
        return isinstance(holder, (Listing, Mapping))
    root = holder
    while isinstance(root, Object) and root.owner is not None:
        root = root.owner
    return not isinstance(root, External)


def _conflict(code: Code, weights: _Weights, early: Region, passed: Region) -> bool:
    """One side writes a variable, an attribute or a container that the other uses."""
    read = {
        value for node in early.own for value in code.values(node) if isinstance(value, (Listing, Mapping))
    }
    indexes = any(isinstance(node, ast.Subscript) for node in early.own)
    for node in passed.nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and indexes:
            return True
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not read.isdisjoint(code.values(node.value)):
            return True
    return any(
        not _written(weights, one).isdisjoint(_place(home, node) for node, home in other.nodes.items())
        for one, other in ((early, passed), (passed, early))
    )


def _written(weights: _Weights, region: Region) -> set[object]:
    """Leaving out `net = net.to(device)` and `net = DataParallel(net)`, which keep its weights."""
    found = set()
    for node, source in region.nodes.items():
        parent = source.parent(node)
        if isinstance(getattr(node, "ctx", None), ast.Store) or isinstance(
            node, (ast.FunctionDef, ast.ClassDef)
        ):
            place = _place(source, node)
            sources = (
                running_nodes(parent.value)
                if isinstance(parent, ast.Assign) and weights.is_model(parent.value)
                else ()
            )
            if not any(_place(source, each) == place for each in sources):
                found.add(place)
    return found - {None}


def _place(source: Source, node: ast.AST) -> object:
    """Equal for two nodes that may mean one variable or one attribute."""
    if isinstance(node, ast.Attribute):
        return node.attr
    name = node.name if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else getattr(node, "id", None)
    return name and (name, *source.binders(name, node)[:1])
