import ast

import libcst as cst

from torchlint.api import (
    Checkpoint,
    CheckpointUsed,
    Device,
    Loaded,
    ModuleMoved,
    Proof,
    Related,
    Site,
    Trace,
    Value,
    VisitorRule,
    closed_world,
    constant,
    contents,
)

from ..shared.naming import expression_for, module_level_name
from .unmapped_loads import unmapped_loads

_NAMES_DEVICES_SINCE = (0, 4, 0)


class LoadWithoutMapLocation(VisitorRule):
    code = "TL202"
    name = "load-without-map-location"
    level = "warning"
    wakes_on = (unmapped_loads,)

    def visit_Call(self, node: cst.CSTNode) -> None:
        for site, uses, all_runs in self.events(node, unmapped_loads):
            is_editable = site.source is self.trace.source and isinstance(site.node, ast.Call)
            summary, mapped, proof = "", None, None
            if isinstance(node, cst.Call) and is_editable and not any(each.star for each in node.args):
                summary, location, proof = self._location(site, all_runs)
                mapped = self.with_keyword(node, "map_location", location)
            elsewhere = (
                use.site for use in uses[:1] if (use.site.source, use.site.line) != (site.source, site.line)
            )
            self.report(
                node,
                "`torch.load` without `map_location` puts a checkpoint back on the device that saved it, "
                "and raises on a machine without that GPU",
                mapped,
                proof,
                summary=summary,
                origin=site,
                related=[Related(use, "it is used as a checkpoint here") for use in elsewhere],
            )

    visit_implicit_call = visit_Call

    def _location(self, site: Site, loads: list[Loaded]) -> tuple[str, str, Proof | None]:
        """What the fix does, the code of the argument, and why that is safe."""
        trace = self.trace
        old = trace.target < _NAMES_DEVICES_SINCE or not trace.can_run(_NAMES_DEVICES_SINCE)
        proof = closed_world.only_feeds_state(trace, loads)
        device = None if proof or old else _own_device(trace, site.statement)
        if device is not None:
            return "Load onto the script's own device", site.source.printed(device), None
        if old or proof or _stays_off_the_gpu(trace, loads):
            return "Load onto the CPU", "lambda storage, location: storage" if old else '"cpu"', proof
        return (
            "Load onto the CPU where there is no GPU",
            'None if ${torch.cuda.is_available}() else "cpu"',
            None,
        )


def _stays_off_the_gpu(trace: Trace, loads: list[Loaded]) -> bool:
    """As far as is seen, its tensors are only copied from."""
    uses = {use.use for use in trace.all(CheckpointUsed, hypothetical=True) if use.checkpoint.load in loads}
    leaving = [run.result for run in trace.runs if run.result is not None]
    parts = (item.role for value in leaving for _, item in contents(value))
    is_returned = any(isinstance(part, Checkpoint) and part.load in loads for part in parts)
    return "state" in uses and uses <= {"state", "indexed"} and not is_returned


def _own_device(trace: Trace, at: ast.stmt) -> ast.expr | None:
    """What the script moves its models to, or else any device that it names."""
    destinations = {
        place.source for move in trace.all(ModuleMoved) for _, place in move.after if place.names_a_device
    }

    def is_device(value: Value) -> bool:
        kind = str(constant(value)).partition(":")[0]
        return isinstance(value.role, Device) or value in destinations or kind in ("cuda", "cpu", "mps")

    return expression_for(trace, at, is_device) or module_level_name(trace, at, is_device)
