"""The `torchlint` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from torchlint.engine import garbage

_FAILURE, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        if argv is not None:
            return _main(argv)
        garbage.claim_process()
        with garbage.lazy_gc():
            return _main(sys.argv[1:])
    except KeyboardInterrupt:
        print("torchlint: interrupted", file=sys.stderr)
        return _INTERRUPTED
    finally:
        garbage.keep_out_of_sweeps()  # the process is about to end, so collecting would be wasted


def _main(argv: Sequence[str]) -> int:
    # Imported here so that an early Ctrl-C is caught too.
    from torchlint.config import ConfigError
    from torchlint.frontends.cli_arguments import parse_arguments
    from torchlint.frontends.cli_tasks import dispatch
    from torchlint.frontends.cli_terminal import say

    try:
        return dispatch(parse_arguments(argv))
    except ConfigError as error:
        say(f"torchlint: error: {error}")
    except OSError as error:
        say(f"torchlint: error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    except Exception as error:
        if os.environ.get("TORCHLINT_TRACEBACK"):
            raise
        say(f"torchlint: internal error: {error!r}; set TORCHLINT_TRACEBACK=1 for a traceback")
    return _FAILURE
