import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Fix,
    Iterated,
    OptimizerBuilt,
    Parameters,
    ParameterStream,
    Related,
    Role,
    Site,
    Trace,
    calls,
    edits,
    finding_at,
    raising,
    rule,
)


@rule("TL407", "exhausted-parameters", "error")
def check(trace: Trace) -> Iterator[Finding]:
    uses: dict[Role, list[Iterated]] = {}
    for use in trace.all(Iterated):
        if isinstance(use.role, (Parameters, ParameterStream)):
            uses.setdefault(use.role, []).append(use)
    reported: set[ast.AST | None] = set()
    for role, events in uses.items():
        if len(events) < 2:
            continue
        made = _one_shot(trace, role)
        if made not in reported and (pair := _drained_and_used(trace, events)):
            reported.add(made)
            yield from _report(trace, *pair)


def _one_shot(trace: Trace, role: Role) -> ast.AST | None:
    """What has to become a list: the generator, or the `zip` or `enumerate` around it."""
    node = role.value.node
    while node is not None and isinstance(outer := trace.source.parent(node), ast.Call):
        if calls.last_name(outer.func) not in ("zip", "enumerate"):
            break
        node = outer
    return node


def _drained_and_used(trace: Trace, uses: list[Iterated]) -> tuple[Iterated, Iterated] | None:
    drains: list[Iterated] = []
    for position, use in enumerate(uses):
        earlier = [drain for drain in drains if drain.precedes(use) and not _same_use(drain, use)]
        earlier = [drain for drain in earlier if not _is_another_item(drain, use)]
        for drain in earlier:
            # Uses under two unrelated tests may be alternatives, such as two ways to choose an optimizer.
            tied = _one_follows(trace, earlier, use) or _one_follows(trace, uses[position:], drain)
            if (tied or drain.site.node is use.site.node) and trace.proves(drain, use):
                return drain, use
        if use.whole and _runs_to_the_end(use.site):
            drains.append(use)
    return None


def _one_follows(trace: Trace, events: list[Iterated], given: Iterated) -> bool:
    return not trace.possible(given, *(~event.guard for event in events))


def _same_use(first: Iterated, second: Iterated) -> bool:
    """A use that we met twice on our way, though the program makes it once."""
    frames = zip(first.site.stack(), second.site.stack(), strict=False)
    return (
        first.iteration is second.iteration
        and all(one.node is other.node for one, other in frames)
        and not isinstance(first.site.node, ast.Call)
    )


def _is_another_item(first: Iterated, second: Iterated) -> bool:
    """`groups[i]` in two passes of the loop over `i`, where the walk cannot tell the items apart."""
    node, loop = second.site.node, second.iteration and second.iteration.loop.site.node
    match getattr(node, "iter", None), loop:
        case ast.Subscript(slice=ast.Name(index)), ast.For(target=ast.Name(counter)):
            return node is first.site.node and index == counter
    return False


def _runs_to_the_end(site: Site) -> bool:
    node, parent = site.node, site.source.parent(site.node)
    if isinstance(node, ast.For):
        partial = isinstance(node.iter, ast.Call) and calls.last_name(node.iter.func) in ("zip", "islice")
        return not partial and not any(isinstance(part, (ast.Break, ast.Return)) for part in ast.walk(node))
    if isinstance(node, ast.Call) and calls.last_name(node.func) in ("append", "len"):
        return False
    lazy = isinstance(node, ast.GeneratorExp) or calls.last_name(getattr(node, "func", node)) == "filter"
    return not (
        lazy and isinstance(parent, ast.Call) and calls.last_name(parent.func) in ("next", "any", "all")
    )


def _report(trace: Trace, first: Iterated, second: Iterated) -> Iterator[Finding]:
    generator = first.role.value
    made = _one_shot(trace, first.role)
    home = generator.call.site if generator.call else None
    if home is None and made is not None and trace.source.parent(made) is not None:
        home = Site(trace.source, made)
    related = [Related(first.site, "this uses it up"), Related(second.site, "this finds it empty")]
    fix = None
    if isinstance(made, ast.expr):
        refusals = [
            (build, first.guard)
            for build in trace.after(second, OptimizerBuilt)
            if build.argument is generator and build.site.node is second.site.node
        ]
        proof = raising.already_raises(trace, [made], refusals)
        fix = Fix("Make it a list", [edits.Replace(made, "${list}($it)", {"it": made})], proof)
        if isinstance(made, ast.GeneratorExp) and trace.source.parent(made) is not None:
            text = trace.source.code(made)
            fix = Fix(
                "Make it a list", [edits.ReplaceText(trace.source.span(made), f"[{text[1:-1]}]")], proof
            )
            if isinstance(trace.source.parent(made), ast.Call):
                fix = None
    message = "this generator of parameters is used twice, and is empty the second time; make it a list"
    yield from finding_at(trace, home or second.site, message, related, fix)
