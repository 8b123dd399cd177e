"""All that a rule may see of the core."""

# fmt: off
from torchlint.fixing.proofs import (
    bindings, closed_region, closed_world, commutes, coverage, evaluation_order, handlers, operands, raising,
    same_call, same_effect, sole_owner, torch_names, variables,
)
from torchlint.fixing.proofs.operands import Operands
from torchlint.knowledge import guesses, layers, legacy, legacy_ops, mixing, tables, tensor_api, versions
from torchlint.knowledge.operations import operation
from torchlint.knowledge.wrappers import COMPILED, DISTRIBUTED, HOLDS_AS, PREPARED
from torchlint.model.core.events import Escaped, Event, Iterated, Run, Stored, UnseenCall
from torchlint.model.core.facts import Options
from torchlint.model.core.grades import SEEN
from torchlint.model.core.guards import FALSE, TRUE, Atom, AtomKind, Guard
from torchlint.model.core.settings import usual
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Evidence, Trace
from torchlint.model.core.values import (
    NONE, Bound, Call, Choice, Class, Const, Counter, External, Function, Iteration, Loop, Mapping, Object,
    Role, Sequence, Value, alternatives, constant, contents, gone_through, is_tested_for, presumed_role,
    roles,
)
from torchlint.model.report import edits
from torchlint.model.report.anchoring import finding_at
from torchlint.model.report.findings import Finding, Fix, Proof, Related
from torchlint.model.report.rules import rule
from torchlint.model.report.summaries import amount
from torchlint.model.torch.checkpoints import (
    Checkpoint, CheckpointUsed, Loaded, Part, Saved, StateDict, StateLoaded, StateTaken,
)
from torchlint.model.torch.devices import (
    AS_LOADED, CPU, GPU, UNKNOWN_PLACE, Device, Place, away_from_cpu, is_surely_gpu, left_on_cpu, on_cpu,
    on_gpu,
)
from torchlint.model.torch.distributed import (
    JOINED, Collective, EpochSet, LoaderHandedOver, JobSpread, LoaderRestarted, RankGiven, Sampler,
    SamplerBuilt,
)
from torchlint.model.torch.functions import (
    CustomFunction, FunctionApplied, FunctionContext, FunctionMethodRan, is_integer, is_marked,
)
from torchlint.model.torch.loaders import Loader, LoaderBuilt
from torchlint.model.torch.modules import (
    BaseInitialised, ContainerSet, DropoutApplied, MemberSet, ModeSet, ModuleBuilt, ModuleConstructed,
    ModuleMoved, Parameters, ParametersSwapped, PlainContainer,
)
from torchlint.model.torch.optimizers import (
    Clipped, GradientRead, GradientRetained, GradientsCleared, GroupAdded, GroupsEdited, Held, HistoryDropped,
    LossScaled, Optimizer, OptimizerBuilt, OptimizerStateTouched, ParameterStream, Scaler, ScaleRead,
    ScalerUpdated, Scheduler, SchedulerBuilt, SchedulerStepped, Stepped, Unscaled, without_alias,
)
from torchlint.model.torch.placement import (
    ArrayTaken, BatchDrawn, DevicesMet, MadeOnCpu, Repacked, TensorMoved,
)
from torchlint.model.torch.precision import Autocasting, ModuleCast, ScalingImplied
from torchlint.model.torch.roles import Module, ModuleCalled, Operand, Operation, Tensor
from torchlint.model.torch.seeds import Seeded
from torchlint.model.torch.shapes import (
    BatchAsSequence, BatchNormalised, Broadcasted, LayerFitted, Mismatched, Shaped, StateSized, StateSizes,
    Step,
)
from torchlint.model.torch.tensors import Backward, GradFlagSet, VolatileFlag, Write, is_seen_tensor
from torchlint.model.torch.wrappers import AttributeMissed, BareUnwrapped, Replicated, Wrapped, is_bare
from torchlint.model.views.checkpoint_files import CheckpointFiles, written_at
from torchlint.model.views.forms import form_of, least_rank
from torchlint.model.views.ownership import Weights, weights_held, weights_of
from torchlint.model.views.written_ranks import rank_of_factory, rank_of_method
from torchlint.model.views.unseen_code import may_touch_gradients, may_use_optimizer
from torchlint.shapes.sizes import differ as sizes_differ
from torchlint.syntax import calls
from torchlint.syntax.mentions import (
    Mentions, assigned_values, calls_method, clues, has_main_guard, has_name, mentions, same_code,
    telling_name,
)
from torchlint.syntax.source import Source
from torchlint.visitors.rule import VisitorRule

__all__ = [
    "bindings", "closed_region", "closed_world", "commutes", "coverage", "evaluation_order", "handlers",
    "operands", "raising", "same_call", "same_effect", "sole_owner", "torch_names", "variables", "Operands",
    "guesses", "layers", "legacy", "legacy_ops", "mixing", "tables", "tensor_api", "versions", "operation",
    "COMPILED", "DISTRIBUTED", "HOLDS_AS", "Escaped", "Event", "Iterated", "Run", "Stored", "UnseenCall",
    "Options", "SEEN", "FALSE", "TRUE", "Atom", "AtomKind", "Guard", "Site", "Evidence", "Trace", "NONE",
    "Bound", "Call", "Choice", "Class", "Const", "Counter", "External", "Function", "Iteration", "Loop",
    "Mapping", "Object", "Role", "Sequence", "Value", "alternatives", "constant", "contents", "gone_through",
    "is_tested_for", "presumed_role", "roles", "edits", "finding_at", "Finding", "Fix", "Proof", "Related",
    "rule",
    "Checkpoint", "CheckpointUsed", "Loaded", "Part", "Saved", "StateDict", "StateLoaded", "StateTaken",
    "AS_LOADED", "CPU", "GPU", "UNKNOWN_PLACE", "Device", "Place", "away_from_cpu", "is_surely_gpu",
    "left_on_cpu", "on_cpu", "on_gpu", "JOINED", "Collective", "EpochSet", "LoaderHandedOver",
    "JobSpread", "LoaderRestarted", "RankGiven", "Sampler", "SamplerBuilt", "CustomFunction",
    "FunctionApplied",
    "FunctionContext", "FunctionMethodRan", "is_integer", "is_marked", "Loader", "BaseInitialised",
    "ContainerSet", "DropoutApplied", "MemberSet", "ModeSet", "ModuleBuilt", "ModuleConstructed",
    "ModuleMoved", "Parameters", "PlainContainer", "Clipped", "GradientRead", "GradientRetained",
    "GradientsCleared", "GroupAdded", "GroupsEdited", "Held", "HistoryDropped", "LossScaled", "Optimizer",
    "OptimizerBuilt", "OptimizerStateTouched", "ParameterStream", "Scaler", "ScaleRead", "ScalerUpdated",
    "Scheduler", "SchedulerStepped", "Stepped", "Unscaled", "without_alias", "ArrayTaken", "BatchDrawn",
    "DevicesMet", "MadeOnCpu", "Repacked", "TensorMoved", "Module", "ModuleCalled", "Operand", "Operation",
    "Tensor", "Seeded", "Backward", "GradFlagSet", "VolatileFlag", "Write", "is_seen_tensor",
    "AttributeMissed", "BareUnwrapped", "Replicated", "Wrapped", "is_bare", "CheckpointFiles", "written_at",
    "form_of", "least_rank", "rank_of_factory", "rank_of_method",
    "Weights", "weights_held", "weights_of", "calls", "Mentions", "assigned_values", "clues",
    "calls_method", "has_main_guard",
    "has_name", "mentions", "same_code", "telling_name", "Source", "VisitorRule", "may_touch_gradients",
    "may_use_optimizer", "ParametersSwapped", "PREPARED", "usual", "BatchAsSequence", "BatchNormalised",
    "Broadcasted", "Shaped", "Mismatched", "StateSized", "StateSizes", "Step", "sizes_differ", "LayerFitted",
    "LoaderBuilt", "SchedulerBuilt", "Autocasting", "ModuleCast", "amount", "ScalingImplied",
]
