"""What wrappers and frameworks change about memory: DDP, FSDP, mixed precision and checkpointing."""

from __future__ import annotations

from itertools import pairwise

from torchlint.interp import calls
from torchlint.memory import tape
from torchlint.model.core.values import NONE, Call, Class, Sequence, Value, constant, contents, roles
from torchlint.model.torch.roles import Module
from torchlint.semantics.summary import members
from torchlint.semantics.summary.reasons import Reason
from torchlint.semantics.summary.recording import Closes, Opens, Recording

COMPILED_NOTE = "The figure is for the model without torch.compile, which may need less."
_ONE_GPU_NOTE = "DataParallel is taken to have one GPU."
_FRAMEWORKS = ("Trainer", "Fabric", "Accelerator")
_PLAIN_PRECISIONS = (None, "no", 32, "32", "32-true")
_MIXED = {
    16: "float16", "16": "float16", "16-mixed": "float16", "fp16": "float16", "bf16": "bfloat16",
    "bf16-mixed": "bfloat16",
}  # fmt: skip


def note_call(book: Recording, call: Call) -> None:
    """Of a function from outside the project."""
    package, _, name = call.name.rpartition(".")
    given = [module for _, module in roles(call.get(0, "module", "model"), Module)]
    if call.name == "torch.compile":
        book.notes.append(COMPILED_NOTE)
    elif name == "DataParallel":
        book.notes.append(_ONE_GPU_NOTE)
    elif name == "DistributedDataParallel" and given:
        if constant(call.get(None, "gradient_as_bucket_view")) is not True:
            book.replicated.append(given[0])
    elif name in ("fully_shard", "FullyShardedDataParallel") and given:
        _shard(book, given[0], call)
    elif name in ("init_process_group", "spawn") and package.startswith("torch."):
        count = constant(call.get(None, "world_size", "nprocs"))
        book.processes = book.processes or (count if type(count) is int and count > 0 else None)
    elif name in _FRAMEWORKS and package.startswith(("accelerate", "lightning", "pytorch_lightning")):
        _note_framework(book, call)
    elif package.startswith(
        ("deepspeed", "apex.amp", "torch.distributed.tensor", "torch.distributed.rpc")
    ) or (name.endswith("Trainer") and package.startswith("transformers")):
        book.doubts_of_memory.append(Reason(call.site, f"what `{call.name}` does to memory is not described"))


def _note_framework(book: Recording, call: Call) -> None:
    book.uses_gpu |= "cpu" not in (constant(call.get(None, "accelerator")),) and not constant(
        call.get(None, "cpu")
    )
    precision = constant(call.get(None, "precision", "mixed_precision") or NONE, ...)
    strategy = constant(call.get(None, "strategy", "fsdp_plugin", "deepspeed_plugin") or NONE, ...)
    if (
        precision not in (*_PLAIN_PRECISIONS, *_MIXED)
        or strategy not in (None, "auto", "ddp")
        or call.open_keywords
    ):
        book.doubts_of_memory.append(
            Reason(call.site, f"the precision or the strategy of `{call.site.code}` is not known")
        )
    book.framework_autocast = _MIXED.get(precision, "")
    book.replicates_all = strategy == "ddp"
    book.accumulates |= constant(call.get(None, "accumulate_grad_batches"), 1) != 1


def _shard(book: Recording, module: Module, call: Call) -> None:
    policy = call.get(None, "auto_wrap_policy")
    wrapped = [
        *getattr(policy, "keywords", {}).values(),
        *(getattr(getattr(policy, "call", None), "args", ())),
    ]
    classes = [each for value in wrapped for _, each in contents(value) if type(each) is Class]
    if (policy is not None and not classes) or not {
        "mp_policy",
        "mixed_precision",
        "cpu_offload",
        "offload_policy",
        "sharding_strategy",
    }.isdisjoint(call.keywords):
        book.doubts_of_memory.append(
            Reason(call.site, f"the options of `{call.site.code}` are not described")
        )
    book.units += [each for _, each, _ in members.walk(book, module) if each.value.cls in classes]
    book.units.append(module)
    book.sharded_at = call.site


def distribute(book: Recording, model: Module) -> None:
    """Before its first call."""

    def refs(module: Module) -> list[tape.Ref]:
        return [
            book.ref(each.value, members.site_of(book, module))
            for each in members.state_of(book, module)[0]
            if each.is_parameter
        ]

    parameters = refs(model)
    for tensor in members.state_of(book, model)[0]:
        book.argument(tensor.value, members.site_of(book, model), [])
    units = [each for each in book.units if each is not model and model.holds(each)]
    if book.sharded_at and (units or model in book.units):
        if (count := book.scenario.processes or book.processes) is None:
            book.doubts_of_memory.append(
                Reason(book.sharded_at, "the number of processes is not known; give it as --world-size 8")
            )
            return
        inner = [refs(each) for each in units]
        taken = {ref for unit in inner for ref in unit}
        entry = tape.Distribute(parameters, count, [[ref for ref in parameters if ref not in taken], *inner])
        book.write(lambda _: entry)
    elif book.replicates_all or any(members.outermost(each) is model for each in book.replicated):
        book.write(lambda _: tape.Distribute(parameters, 1))


def checkpoint(book: Recording, call: Call) -> Value | None:
    if call.name == "torch.utils.checkpoint.checkpoint" and call.args:
        keywords = {
            key: each
            for key, each in call.keywords.items()
            if key not in ("use_reentrant", "preserve_rng_state")
        }
        return _under_checkpoint(book, [call.args[0]], call.with_args(call.args[1:], keywords))
    if call.name != "torch.utils.checkpoint.checkpoint_sequential":
        return None
    chain, count, x = call.get(0, "functions"), constant(call.get(1, "segments")), call.get(2, "input")
    layers = getattr(getattr(chain, "role", None), "layers", chain)
    listed = layers.plain() if type(layers) is Sequence else None
    if listed is None or type(count) is not int or not 0 < count <= len(listed) or x is None:
        return None
    cuts = [at * (len(listed) // count) for at in range(count)]
    for start, end in pairwise(cuts):
        x = _under_checkpoint(book, listed[start:end], call.with_args([x], {}))
    for layer in listed[cuts[-1] :]:
        x = calls.invoke(book.m, layer, call.with_args([x], {}))
    return x


def _under_checkpoint(book: Recording, functions: list[Value], call: Call) -> Value:
    book.write(lambda _: Opens(True))
    made: Value = NONE
    for function in functions:
        made = calls.invoke(book.m, function, call)
        call = call.with_args([made], {})
    book.write(lambda _: Closes())
    return made
