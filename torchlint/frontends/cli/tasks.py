"""What the command does for each kind of call. Each task gives the exit status."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torchlint.engine.configuration import Configuration
from torchlint.engine.discovery import Target, discover, is_excluded
from torchlint.engine.jobs import Action
from torchlint.engine.registry import INTERNAL_ERROR, UNREADABLE, all_rules, use_team_rules
from torchlint.engine.run import LintRun
from torchlint.engine.selection import prefixes
from torchlint.engine.tracked import Tracked
from torchlint.frontends.cli import reporting
from torchlint.frontends.cli.arguments import overrides
from torchlint.frontends.cli.terminal import ProgressBar, emit, say, say_as_is
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.project.config import RUN_KEYS, ConfigError

if TYPE_CHECKING:
    from torchlint.model.report.summaries import ModelSummary

CLEAN, FINDINGS, FAILURE = 0, 1, 2


def dispatch(arguments: Namespace) -> int:
    use_team_rules(arguments.rules or ())
    if arguments.explain is not None:
        (prefix,) = prefixes([arguments.explain])
        emit("\n".join(info.read_page() for code, info in all_rules().items() if code.startswith(prefix)))
        return CLEAN
    if arguments.list_rules:
        emit(reporting.rule_list(arguments.output_format == "json"))
        return CLEAN
    configuration = Configuration(overrides(arguments), config=arguments.config, isolated=arguments.isolated)
    if arguments.lsp:
        from torchlint.frontends.lsp.launch import serve

        return serve(configuration)
    _fill_in_run_keys(arguments, configuration)
    if arguments.diagnose is not None:
        return _diagnose(arguments, configuration)
    if arguments.coverage:
        return _coverage(arguments, configuration)
    if arguments.summary:
        return _summary(arguments, configuration)
    if arguments.write_baseline:
        return _write_baseline(arguments, configuration)
    return _lint(arguments, configuration)


def _home(arguments: Namespace) -> str:
    """The directory whose config speaks for the whole run."""
    paths: list[str] = [os.path.abspath(arguments.stdin_filename or path) for path in arguments.paths]
    try:
        common = os.path.commonpath(paths)
    except ValueError:  # on several drives
        return os.getcwd()
    return common if os.path.isdir(common) else os.path.dirname(common)


def _fill_in_run_keys(arguments: Namespace, configuration: Configuration) -> None:
    for task in ("coverage", "summary"):
        if getattr(arguments, task) and arguments.output_format not in (None, "full", "concise", "json"):
            raise ConfigError(f"--{task} has no {arguments.output_format} form; use concise or json")
    configured = configuration.run_keys_in(_home(arguments))
    for name in (key.replace("-", "_") for key in RUN_KEYS):
        if getattr(arguments, name) is None:
            setattr(arguments, name, configured.get(name))
    arguments.output_format = arguments.output_format or "full"
    if arguments.statistics and arguments.output_format not in ("full", "concise", "json"):
        raise ConfigError(f"--statistics has no {arguments.output_format} form; use concise or json")


def _targets(arguments: Namespace, configuration: Configuration) -> list[Target]:
    tracked = Tracked()
    targets = discover(arguments.paths, configuration, tracked)
    for root, cause in () if arguments.quiet else tracked.failures.items():
        say(
            f"note: cannot tell which files git tracks in {root} ({cause}), "
            "so all that .gitignore or a default exclude matches is skipped."
        )
    return targets


def _run(arguments: Namespace, run: LintRun, targets: Sequence[Target]) -> LintRun:
    if not arguments.no_cache and run.action != "summary":
        from torchlint.engine.cache import Cache

        root = run.configuration.settings_in(_home(arguments)).root
        run.cache = Cache(arguments.cache_dir or os.path.join(root, ".torchlint_cache"))
    run.processes = arguments.jobs
    run.progress = bar = ProgressBar(not arguments.quiet)
    try:
        return run.over(targets)
    finally:
        bar.clear()


def _lint(arguments: Namespace, configuration: Configuration) -> int:
    action: Action = (
        "add-noqa" if arguments.add_noqa else "fix" if arguments.fix or arguments.diff else "check"
    )
    run = LintRun(configuration, action, write=not arguments.diff, with_trace=bool(arguments.debug_trace))
    run.with_changes = arguments.output_format == "sarif"
    sources = _run_on_input(arguments, run)
    for job, outcome in run.outcomes.items():
        if job.with_trace:
            say(f"{job.shown}:")
            for line in outcome.trace:
                say(f"  {line}")

    diagnostics = run.diagnostics
    if arguments.diff:
        for job, outcome in run.outcomes.items():
            if outcome.rewrite:
                emit(reporting.diff(job, *outcome.rewrite, for_terminal=os.isatty(1)))
        _say_unchecked(diagnostics)
    elif sources is not None and action != "check":
        emit(b"".join(sources.values()))
        say_as_is(_render(arguments, diagnostics, sources, color=False))
    else:
        emit(_render(arguments, diagnostics, sources))

    for path, cause in run.unwritten.items():
        say(f"torchlint: error: {path} was left as it was: {cause}")
    if not arguments.quiet:
        for note in reporting.notes(run):
            say(note)
        if arguments.output_format in ("full", "concise"):
            for line in reporting.summary(run, bool(arguments.diff)):
                say(line)
    if run.unwritten or _has_crash(diagnostics):
        return FAILURE
    failed = (
        run.resolved if arguments.diff else diagnostics or (arguments.exit_non_zero_on_fix and run.resolved)
    )
    return FINDINGS if failed and not arguments.exit_zero else CLEAN


def _run_on_input(arguments: Namespace, run: LintRun) -> dict[str, bytes] | None:
    """On the paths, or on standard input, whose program it then gives."""
    if arguments.paths == ["-"]:
        return _lint_stdin(arguments, run)
    _run(arguments, run, _targets(arguments, run.configuration))
    return None


def _lint_stdin(arguments: Namespace, run: LintRun) -> dict[str, bytes]:
    """The program after any fixes, under its name."""
    name, data = arguments.stdin_filename or "stdin", _read_stdin()
    settings = run.configuration.settings_for(name)
    if settings.force_exclude and is_excluded(name, settings):
        return {name: data}
    rewrite = run.over_bytes(name, data).rewrite
    return {name: rewrite[1] if rewrite else data}


def _coverage(arguments: Namespace, configuration: Configuration) -> int:
    from torchlint.frontends.formats import coverage

    run = LintRun(configuration)
    _run_on_input(arguments, run)
    is_json = arguments.output_format == "json"
    emit(coverage.as_json(run.loops) if is_json else coverage.as_text(run.loops))
    _say_unchecked(run.diagnostics)
    if not arguments.quiet and not is_json:
        say(f"{coverage.tally(run.loops)}.")
    return FAILURE if _has_crash(run.diagnostics) else CLEAN


def _summary(arguments: Namespace, configuration: Configuration) -> int:
    from torchlint.frontends.formats import summaries

    run = LintRun(configuration, "summary")
    _run_on_input(arguments, run)
    is_json = arguments.output_format == "json"
    emit(summaries.as_json(run.summaries) if is_json else summaries.as_text(run.summaries))
    _say_unchecked(run.diagnostics)
    if not run.summaries and not arguments.quiet and not is_json:
        say(f"No script builds and calls a model, in {reporting.count(len(run.outcomes), 'file')}.")
    return FAILURE if _has_crash(run.diagnostics) else CLEAN


def _write_baseline(arguments: Namespace, configuration: Configuration) -> int:
    from torchlint.engine.baseline_update import write_baselines

    run = _run(arguments, LintRun(configuration, for_baseline=True), _targets(arguments, configuration))
    _say_unchecked(run.diagnostics)
    is_complete = not any(found.code in (UNREADABLE, INTERNAL_ERROR) for found in run.diagnostics)
    written = write_baselines(run, configuration.settings_in(_home(arguments)))
    if not arguments.quiet:
        for path, entries, is_in_force in written:
            total, shown = reporting.count(entries, "finding"), os.path.relpath(path)
            say(f"Wrote {total} to {shown}." + ("" if is_in_force else f" Use it with --baseline {shown}."))
        if not is_complete:
            say("note: what could not be checked is not recorded, and keeps the entries that it had.")
    if _has_crash(run.diagnostics):
        return FAILURE
    return CLEAN if is_complete or arguments.exit_zero else FINDINGS


def _diagnose(arguments: Namespace, configuration: Configuration) -> int:
    from torchlint.diagnose.diagnosis import NoErrorFound, diagnose, render_diagnosis
    from torchlint.frontends.formats.rendering import wants_color

    if arguments.diagnose == "-":
        log = _read_stdin()
    else:
        with open(arguments.diagnose, "rb") as file:
            log = file.read()
    targets = _targets(arguments, configuration)
    checked: list[Diagnostic] = []

    def summarise(paths: Sequence[str], defaults: dict[str, str]) -> list[ModelSummary]:
        run = LintRun(configuration.reloaded(defaults), "summary")
        return _run(arguments, run, [each for each in targets if each.path in paths]).summaries

    def check(defaults: dict[str, str]) -> list[Diagnostic]:
        # A finding that was accepted into a baseline still explains a crash.
        run = LintRun(configuration.reloaded(defaults), for_baseline=True)
        run.with_changes = arguments.output_format == "sarif"
        checked[:] = _run(arguments, run, targets).diagnostics
        return checked

    try:
        diagnosis = diagnose(log, [target.path for target in targets], check, summarise)
    except NoErrorFound as error:
        raise ConfigError(
            f"{'stdin' if arguments.diagnose == '-' else arguments.diagnose}: {error}"
        ) from None
    pages = _pages(arguments, diagnosis.findings)
    output, notes = render_diagnosis(
        diagnosis, arguments.output_format, color=wants_color(sys.stdout), rules=pages
    )
    emit(output)
    say_as_is(notes)
    _say_unchecked([found for found in checked if found not in diagnosis.findings])
    if _has_crash(checked):
        return FAILURE
    return FINDINGS if diagnosis.findings and not arguments.exit_zero else CLEAN


def _render(
    arguments: Namespace, diagnostics: list[Diagnostic], sources: dict[str, bytes] | None, color: bool = True
) -> str:
    from torchlint.frontends.formats.rendering import render, wants_color

    if arguments.statistics:
        return reporting.statistics(diagnostics, arguments.output_format == "json")
    color = color and sys.stdout is not None and wants_color(sys.stdout)
    pages = _pages(arguments, diagnostics)
    return render(arguments.output_format, diagnostics, color=color, sources=sources, rules=pages)


def _pages(arguments: Namespace, diagnostics: Sequence[Diagnostic]) -> dict[str, str]:
    codes = sorted({found.code for found in diagnostics}) if arguments.output_format == "sarif" else []
    return {code: all_rules()[code].read_page() for code in codes}


def _read_stdin() -> bytes:
    if sys.stdin is None:
        raise ConfigError("standard input is closed")
    return sys.stdin.buffer.read()


def _has_crash(diagnostics: Sequence[Diagnostic]) -> bool:
    return any(found.code == INTERNAL_ERROR for found in diagnostics)


def _say_unchecked(diagnostics: Sequence[Diagnostic]) -> None:
    """For the tasks that list no findings, and still must not pass over a file in silence."""
    from torchlint.frontends.formats.rendering import render

    say_as_is(
        render("concise", [found for found in diagnostics if found.code in (UNREADABLE, INTERNAL_ERROR)])
    )
