"""Building and calling torch's layers, and what makes a module other than it was built."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from torchlint.knowledge import guesses
from torchlint.model.core.values import Call, Const, Object, Sequence, Value, constant, contents
from torchlint.model.torch.devices import Device
from torchlint.model.torch.roles import Module, Tensor
from torchlint.model.torch.shapes import LayerFitted, Shaped, Step
from torchlint.semantics.shapes import silent, steps
from torchlint.semantics.shapes.ledger import Ledger
from torchlint.shapes import dtypes, layers, table
from torchlint.shapes.forms import DType, Form, MismatchError, UnknownError
from torchlint.shapes.layers import Layer

_CASTS = ("half", "bfloat16", "float", "double")
_HARMLESS_SETTINGS = ("inplace", "p", "eps", "momentum", "requires_grad", "training")
_HOOKS = ("register_forward_hook", "register_forward_pre_hook", "__setattr__", "__delattr__")


def describe(ledger: Ledger, made: Value, call: Call) -> None:
    """`made` is what the constructor of a layer gave."""
    if call.open_args or call.open_keywords:
        return
    name = call.name.rpartition(".")[2]
    args = [ledger.form_of(each) for each in call.args]
    keywords = {key: ledger.form_of(each) for key, each in call.keywords.items()}
    try:
        layer = table.apply(f"nn.{name}", args, keywords)
    except MismatchError as error:
        steps.report(ledger, error, Step(f"`{name}`", call, call.site), [])
        return
    if layer is not None:
        ledger.note(made, Shaped(layer, made_by=f"nn.{name}"), call.site)
        if isinstance(made, Object):
            made.call = call
        if type(made.role) is Module and (dtype := keywords.get("dtype")) is not None:
            ledger.weights[made.role] = dtype.name if type(dtype) is DType else dtypes.FLOATING


def layer_of(ledger: Ledger, value: Value) -> Layer | None:
    known = ledger.of(value)
    return known.form if known and type(known.form) is Layer and value.role not in ledger.altered else None


def _weight_dtype(ledger: Ledger, module: object) -> str:
    """Whoever gets a class may cast it, and so may a framework."""
    if ledger.any_float or ledger.s.in_hook or ledger.m.run.kind in ("class", "method"):
        return dtypes.FLOATING
    return ledger.weights.get(module, dtypes.FLOAT) if type(module) is Module else dtypes.FLOAT


def call_layer(ledger: Ledger, callee: Object, call: Call) -> Value | None:
    layer, built = layer_of(ledger, callee), callee.call
    if layer is None or built is None or call.open_args or call.open_keywords:
        return None
    name, module = ledger.known[callee].made_by, callee.role
    step = Step(_subject(ledger, callee, call, name), built, call.site)
    given = call.get(0, "input", "query", "src")
    if layer.batch_first is False and given is not None:
        inner = module.copy_of if type(module) is Module else None
        silent.check_sequence(ledger, step._replace(built=inner.built) if inner else step, ledger.of(given))
    if name in ("nn.Softmax", "nn.LogSoftmax") and given is not None:
        silent.check_softmax(ledger, step, ledger.of(given), constant(built.get(0, "dim")))
    compute = partial(layers.run, layer, _weight_dtype(ledger, module))
    made = steps.run(ledger, name, step, call.args, call.keywords, compute)
    sizes = getattr(ledger.form_of(given), "shape", None) if given else None
    is_fit = made is not None and not getattr(ledger.of(made), "is_spoiled", False)
    if (
        is_fit
        and sizes
        and all(isinstance(each, int) for each in sizes[1:])
        and ("fitted", built) not in ledger.s.memo
    ):
        ledger.s.memo["fitted", built] = ledger.m.emit(LayerFitted(built), call.site)
    return made


def _subject(ledger: Ledger, callee: Object, call: Call, name: str) -> str:
    """As the call spells it, unless it is one layer of what is called there."""
    node, outer = call.node, ledger.s.forward
    is_part = outer is not None and outer.call.node is node
    if isinstance(node, ast.Call) and not is_part and not isinstance(node.func, ast.Call):
        return f"`{call.site.at(node.func).code}`"
    return f"the `{name.removeprefix('nn.')}` of line {callee.call.site.line}" if callee.call else name


def attribute(
    ledger: Ledger, holder: Object, name: str, node: ast.AST, usual: Callable[[], Value | None]
) -> Value | None:
    module, layer, site = holder.role, layer_of(ledger, holder), ledger.m.site(node)
    assert type(module) is Module
    if name in ("_modules", "_parameters", "_buffers", "__dict__"):
        alter(ledger, module)
    if layer is not None and name in layer.attributes:
        return ledger.value_for(layer.attributes[name], Shaped(None), site)
    found = usual()
    if layer is not None and found is not None and name in ("weight", "bias"):
        with suppress(UnknownError, KeyError):
            ledger.note(found, Shaped(Form(layer.state()[name], _weight_dtype(ledger, module))), site)
    return found


def alter(ledger: Ledger, module: Module) -> None:
    """One that stands for any submodule, or that lies in such a one, alters them all."""
    whole = [each.stands_for for each in module.lineage() if each.stands_for is not None]
    ledger.altered.update(part for each in (module, *whole) for part in each.subtree())


def holder_of(part: Object) -> Module | None:
    """The module of which it is a part that we have not seen."""
    owner = part.owner
    return None if owner is None else owner.role if type(owner.role) is Module else holder_of(owner)


def note_new_data(ledger: Ledger, parameter: Tensor, data: Value) -> None:
    old, new = ledger.form_of(parameter.value), ledger.form_of(data)
    owner = parameter.module or parameter.stands_for or holder_of(parameter.value)
    if owner is not None and not (type(old) is Form and old.shape is not None and old == new):
        alter(ledger, owner)


def _is_copied(ledger: Ledger, module: Module) -> bool:
    return not ledger.copied.isdisjoint(module.lineage())


def note_change(ledger: Ledger, module: Module, name: str, value: Value) -> None:
    """An attribute is set, or with no name an item."""
    if name in _HARMLESS_SETTINGS:
        return
    layer, given = layer_of(ledger, module.value), ledger.form_of(value)
    with suppress(UnknownError):
        if layer is not None and type(given) is Form and layer.state().get(name, ...) == given.shape:
            return  # tied or pretrained weights
    is_layer = bool(module.layer) and not (module.layers or module.inner or module.value.cls)
    is_unnamed = name.startswith("<") and module.constructed
    # `add_module` puts it among the layers of a `Sequential`, and an assignment does not, for the walk.
    is_chained = bool(name) and type(module.layers) is Sequence and type(value.role) is Module
    is_replaced = _is_copied(ledger, module) and type(value.role) is not Tensor and ledger.s.forward is None
    if is_layer or is_unnamed or is_chained or is_replaced or module.stands_for or name == "forward":
        alter(ledger, module)


def note_method(ledger: Ledger, module: Module, name: str, call: Call) -> None:
    if (name in _HOOKS and (module.constructed or name.startswith("register"))) or (
        name in ("add_module", "register_module") and (module.stands_for or _is_member(module, call.get(0)))
    ):
        alter(ledger, module)
    elif name in _CASTS:
        cast(ledger, module, dtypes.CASTS[name])
    elif name in ("to", "type"):
        for value in (*call.args, *filter(None, [call.keywords.get("dtype")])):
            if type(form := ledger.form_of(value)) is DType:
                cast(ledger, module, form.name or dtypes.FLOATING)
            elif name == "type" or not _is_device(value):
                cast(ledger, module, dtypes.FLOATING)


def _is_member(module: Module, name: Value | None) -> bool:
    return constant(name) in (module.value.attributes or ())


def _is_device(value: Value) -> bool:
    return all(
        isinstance(each, Const) or type(each.role) is Device or guesses.DEVICE.fits(*each.clues)
        for _, each in contents(value)
    )


def cast(ledger: Ledger, module: Module, dtype: str) -> None:
    is_partial = bool(ledger.m.path.order) or module.stands_for is not None or _is_copied(ledger, module)
    for part in (module.stands_for or module).subtree():
        old = ledger.weights.get(part, dtypes.FLOAT)
        new = ledger.weights[part] = dtypes.either(old, dtype) if is_partial else dtype
        for tensor in part.tensors.values():
            known = ledger.known.get(tensor.value)
            if known is not None and known.form.dtype in dtypes.FLOATS:
                ledger.known[tensor.value] = known._replace(form=known.form._replace(dtype=new))


def call_whole(ledger: Ledger, module: Module, call: Call, usual: Callable[[], Value | None]) -> Value | None:
    """A module that is not one described layer."""
    is_vague = type(module.layers) is Sequence and not module.layers.exact
    if module not in ledger.altered and not is_vague:
        return usual()
    unknown = Object(call.node)
    unknown.call = call
    return unknown
