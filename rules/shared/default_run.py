"""What the rules share that read the walk for shapes."""

import ast

from torchlint.api import Site, Trace, calls

from .attempts import expects_error

_CATCHING = ("RuntimeError", "IndexError", "ValueError", "AssertionError", "Exception", "BaseException", "")


def with_caveat(trace: Trace, message: str) -> str:
    return f"with the default settings, {message}" if trace.took_defaults else message


def is_caught(site: Site) -> bool:
    """Whether the script expects an error there, or goes on after one."""
    for frame in site.stack():
        inner = frame.node
        for outer in frame.source.ancestors(frame.node):
            if isinstance(outer, ast.Try) and inner in outer.body and any(map(_goes_on, outer.handlers)):
                return True
            inner = outer
    return expects_error(site)


def _goes_on(handler: ast.ExceptHandler) -> bool:
    caught = getattr(handler.type, "elts", [handler.type])
    is_caught = any(each is None or calls.last_name(each) in _CATCHING for each in caught)
    return is_caught and not any(isinstance(each, ast.Raise) for each in ast.walk(handler))
