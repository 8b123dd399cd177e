"""A loader with workers is read while its script is imported."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Call,
    Finding,
    Iterated,
    Loader,
    Mapping,
    Related,
    Trace,
    constant,
    finding_at,
    guesses,
    has_main_guard,
    mentions,
    rule,
)

_WITHOUT_FORK = frozenset({"spawn", "forkserver"})


@rule("TL454", "workers-without-main-guard", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    passes = (each for each in trace.all(Iterated) if isinstance(each.role, Loader))
    reads = [each for each in passes if each.run.kind == "module"]
    if not reads or source.path.endswith(".ipynb") or has_main_guard(source):
        return
    spelled = mentions(source)
    if guesses.ONLY_IN_NOTEBOOKS.fits(*spelled.words):
        return
    if _WITHOUT_FORK.isdisjoint(spelled.strings) and not _trains_on_any_machine(trace):
        return
    for read in reads:
        built = getattr(read.role, "built", None)
        workers = _workers(trace, built) if built and built.site.source is source else None
        if built is not None and isinstance(workers, int) and workers > 0:
            message = (
                "a loader with workers is read at the top level. Unless processes are forked, which is not "
                "the default on macOS, on Windows or from Python 3.14, each worker runs the script again "
                'and fails; put the work under `if __name__ == "__main__":`'
            )
            *_, outermost = read.site.stack()
            node = outermost.node.iter if isinstance(outermost.node, ast.For) else outermost.node
            yield from finding_at(trace, outermost.at(node), message, [Related(built.site, "it has workers")])
            return


def _trains_on_any_machine(trace: Trace) -> bool:
    """Authors guard the scripts that others run. A one-off job for their own server works as it is."""
    spelled = mentions(trace.source)
    is_for_a_server = guesses.ONLY_ON_LINUX.fits(*spelled.strings) or "benchmark" in spelled.words
    return (
        any(not each.assumed for each in trace.all(Backward))
        and not is_for_a_server
        and not _needs_cuda(trace)
    )


def _needs_cuda(trace: Trace) -> bool:
    """It calls `.cuda()` without asking whether there is a GPU, so nobody runs it on a laptop."""
    source = trace.source
    return not all(
        any(isinstance(outer, (ast.If, ast.IfExp)) for outer in source.ancestors(call))
        for call in source.calls_to(["cuda"])
    )


def _workers(trace: Trace, built: Call) -> object:
    """Also from a dict of arguments that only some paths fill."""
    spread = (each.value for each in getattr(built.node, "keywords", ()) if each.arg is None)
    given = (each for node in spread for each in trace.values(node) if isinstance(each, Mapping))
    entry = next((each.entries["num_workers"] for each in given if "num_workers" in each.entries), None)
    return constant(entry[1] if entry else built.get(5, "num_workers"))
