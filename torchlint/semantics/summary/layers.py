"""torch's layers with parameters of their own, and the methods that list a module's members."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchlint.interp import calls, containers, names
from torchlint.memory.tape import Ref
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.values import NONE, Call, Const, Object, Value, constant
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import Shaped
from torchlint.semantics.frameworks import programs
from torchlint.semantics.shapes import modules
from torchlint.semantics.shapes.networks import CLASSES, PLAIN_OPTIONS
from torchlint.semantics.summary import members, reasons
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Recording
from torchlint.semantics.tensors import autograd
from torchlint.shapes import dtypes
from torchlint.shapes.forms import Form, UnknownError

_BUFFERS = {"running_mean": dtypes.FLOAT, "running_var": dtypes.FLOAT, "num_batches_tracked": dtypes.LONG}
_CONVOLUTION = (
    ("in_channels", None), ("out_channels", None), ("kernel_size", None), ("stride", 1), ("padding", 0),
    ("dilation", 1), ("groups", 1),
)  # fmt: skip
_KEPT_ARGUMENTS = {"Conv": _CONVOLUTION, "LayerNorm": (("normalized_shape", None), ("eps", 1e-5))}
_ONE_FOR_EACH_AXIS = ("kernel_size", "stride", "padding", "dilation", "normalized_shape")


def give_state(book: Recording, module: Module, call: Call) -> None:
    """For a layer that was just built."""
    layer, site = modules.layer_of(book, module.value), call.site
    if layer is None:
        return
    try:
        shapes = layer.state()
    except UnknownError:
        if not members.has_no_parameters(module.layer):
            book.doubts_about[module] = reasons.of_operation(site, call.values())
        shapes = {}
    state = book.states[module] = {}
    for key, shape in shapes.items():
        buffer = _BUFFERS.get(key.rpartition(".")[2])
        value = state[key] = book.value_for(Form(shape, buffer or dtypes.FLOAT), Shaped(None), site)
        tensor = value.role
        assert type(tensor) is Tensor
        tensor.module, tensor.is_parameter, tensor.is_leaf = module, not buffer, True
        tensor.needs_grad, tensor.lacks_grad = (FALSE, TRUE) if buffer else (TRUE, FALSE)
        module.tensors[key] = tensor
        if members.sizes_of(Form(shape)) is None:
            book.refs[value] = Ref(Form(), reasons.of_operation(site, call.values()), True)


def well_known_network(book: Recording, call: Call) -> Value | None:
    package, _, name = call.name.rpartition(".")
    if (
        not package.startswith("torchvision.models")
        or call.open_keywords
        or not PLAIN_OPTIONS.issuperset(call.keywords)
    ):
        return None
    classes = call.keywords.get("num_classes") or Const(CLASSES)
    made = programs.run(book.s, "torchvision", "build", [Const(name), classes], call)
    return made if type(made.role) is Module else None


def build_base(book: Recording, module: Module, call: Call) -> None:
    """`super().__init__(...)` of a class that derives from a layer."""
    made = calls.invoke(book.m, names.external(book.m, f"torch.nn.{module.layer}"), call.with_args(call.args))
    if type(base := made.role) is Module:
        book.bases[module], base.training = base, module.training
        module.tensors.update(base.tensors)


def settle_lazy(book: Recording, module: Module, call: Call) -> None:
    """Its first input tells a lazy layer its size."""
    built, form = module.value.call, book.form_of(call.get(0, "input") or NONE)
    if (
        not module.layer.startswith("Lazy")
        or built is None
        or type(form) is not Form
        or len(form.shape or ()) < 2
    ):
        return
    size = form.dims[-1 if module.layer == "LazyLinear" else 1]
    if isinstance(size, int):
        module.layer, built = module.layer.removeprefix("Lazy"), built.with_args([Const(size), *built.args])
        built.name, old = f"torch.nn.{module.layer}", book.states.get(module, {})
        modules.describe(book, module.value, built)
        give_state(book, module, built)
        for key, value in old.items():  # an optimizer may have them already
            book.refs.pop(value, None)
            book.known[value], book.states[module][key] = book.known[book.states[module][key]], value


def attribute(book: Recording, module: Module, name: str, node: ast.AST) -> Value | None:
    state, built = book.states.get(module), module.value.call
    if state is None or built is None or module in book.doubts_about:
        return None
    if name in state or (
        name in ("weight", "bias") and not any("_" in key and key not in _BUFFERS for key in state)
    ):
        return state.get(name, NONE)
    kind, axes = (module.layer[:-2], module.layer[-2]) if module.layer[-1] == "d" else (module.layer, "1")
    for at, (key, default) in enumerate(_KEPT_ARGUMENTS.get(kind, ())):
        if key == name:
            given = built.get(at, key) or Const(default)
            is_spread = name in _ONE_FOR_EACH_AXIS and type(constant(given)) is int
            return book.m.sequence(node, "tuple", [given] * int(axes)) if is_spread else given
    return None


def replace_state(book: Recording, module: Module, name: str, value: Value) -> bool:
    """Tied or pretrained weights, or a bias that is taken away."""
    state = book.states.get(module, {})
    if name not in state:
        return False
    if name == "bias" and constant(value, ...) is None:
        del state[name]
        return True
    old, new = (members.sizes_of(book.form_of(each)) for each in (state[name], value))
    if type(value.role) is Tensor and old == new:
        state[name], module.tensors[name] = value, value.role
    return state[name] is value


def listing(book: Recording, module: Module, name: str, call: Call) -> Value | None:
    """`parameters`, `named_modules` and their kin. None where some members were not seen."""
    kind = name.removeprefix("named_")
    found: Iterable[tuple[str, Object]]
    if kind == "children":
        own = members.members_of(book, module)
        gap, found = own.gap, ((key, each.value) for key, each in own.children.items())
    elif kind in ("modules", "apply"):
        every = list(members.walk(book, module))
        gap = next(filter(None, (each.gap for _, _, each in every)), None)
        found = ((key, each.value) for key, each, _ in every)
    elif kind in ("parameters", "buffers", "state_dict"):
        tensors, gap = members.state_of(book, module)
        is_deep = constant(call.get(int(kind != name), "recurse"), True)
        found = (
            (key, tensor.value)
            for tensor, (key, holder) in tensors.items()
            if (kind == "state_dict" or tensor.is_parameter == (kind == "parameters"))
            and (is_deep or holder is module)
        )
    else:
        return None
    if gap is not None:
        return None
    m, node = book.m, call.node
    if kind == "apply":
        for _, each in reversed(list(found)):
            start = m.path
            calls.call_with(m, call.get(0, "fn") or Object(), [each], node)
            m.path = start
        return module.value
    if kind == "state_dict":
        made = containers.new_mapping(m, node)
        made.entries = {key: (TRUE, each, None) for key, each in found}
        return made
    return m.sequence(
        node,
        "list",
        [m.sequence(node, "tuple", [Const(key), each]) if kind != name else each for key, each in found],
    )


def set_trainable(book: Recording, module: Module, call: Call) -> bool:
    tensors, gap = members.state_of(book, module)
    flag = constant(call.get(0, "requires_grad") or Const(True), ...)
    if gap is not None or flag is ...:
        return False
    for tensor in tensors:
        if tensor.is_parameter:
            autograd.change_grad_flag(book.s, tensor, TRUE if flag else FALSE)
    return True


def note_flag(book: Recording, holder: Object, flag: Value, node: ast.AST) -> None:
    """`requires_grad` is set on it."""
    role, site = holder.role, book.m.site(node)
    if type(role) is Tensor and holder in book.known:
        if not role.is_parameter:
            role.is_leaf, role.needs_grad = True, book.m.path if constant(flag, True) else FALSE
        return
    if type(role) is Module and members.state_of(book, role)[1] is None:
        return
    whole = role if type(role) is Module else getattr(role, "stands_for", None) or modules.holder_of(holder)
    if whole is not None:
        doubt = Reason(site, f"it is not known which parameters `{site.code}` reaches")
        book.doubts_of_flags.setdefault(members.outermost(whole.stands_for or whole), doubt)
