"""`--diagnose`: from a traceback to the findings that explain it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import fill

from torchlint.diagnose.checkout import Checkout, Position
from torchlint.diagnose.log import LoggedError, decode_log, parse_log
from torchlint.diagnose.messages import Recognition, bare_messages, gpu_memory, recognise, torch_version
from torchlint.diagnose.ranking import Closeness, Evidence, Scene
from torchlint.frontends.formats import summaries
from torchlint.frontends.formats.rendering import render
from torchlint.frontends.formats.safe_text import position, printable
from torchlint.frontends.formats.sources import Sources
from torchlint.model.report.diagnostics import Diagnostic
from torchlint.model.report.summaries import ModelSummary

MAX_ERRORS = 25
"""Of a log's distinct exceptions, and of its warnings, the last ones that are looked at."""
MAX_NEARBY = 10
MAX_HEADLINE = 300
TEXT_WIDTH = 100
_TOO_LARGE = "exceeds-gpu-memory"


class NoErrorFound(ValueError):
    """The log holds no exception, no warning and no message that we know."""


@dataclass
class Explanation:
    error: LoggedError
    recognition: Recognition | None
    frames: list[Position]
    forward: list[Position]
    findings: list[tuple[Diagnostic, Evidence]] = field(default_factory=list)
    models: Sequence[ModelSummary] = ()
    """For a GPU that is full, those of the script that ran."""


@dataclass(frozen=True)
class Diagnosis:
    explanations: list[Explanation]
    """The error that matters most comes first."""
    torch_version: str | None
    """The version that the log points to."""

    @property
    def findings(self) -> list[Diagnostic]:
        """Best first."""
        return [found for explanation in self.explanations for found, _ in explanation.findings]


def diagnose(
    log: bytes,
    files: Sequence[str],
    check: Callable[[dict[str, str]], Sequence[Diagnostic]],
    summarise: Callable[[Sequence[str], dict[str, str]], Sequence[ModelSummary]] = lambda *_: (),
) -> Diagnosis:
    """`check` lints `files`, and `summarise` some of them. Both get the settings that the log points to."""
    sources = Sources()
    checkout = Checkout(files, sources)
    explanations = _read(decode_log(log), checkout)
    recognised = [explanation.recognition for explanation in explanations if explanation.recognition]
    version = torch_version((explanation.error for explanation in explanations), recognised)
    defaults = {"torch_version": version} if version else {}
    full = [each for each in explanations if each.recognition and _TOO_LARGE in each.recognition.known.rules]
    if full and (size := gpu_memory(full[0].error)):
        defaults["gpu_memory"] = size
    findings = check(defaults)
    for explanation in full[:1]:
        scripts = [frame.path for frame in explanation.frames] or (files if len(files) == 1 else [])
        explanation.models = summarise(scripts, defaults)
    for explanation in explanations:
        scene = Scene(explanation.frames, explanation.forward, checkout, sources)
        if explanation.recognition:
            explanation.findings = _causes(findings, scene, explanation.recognition, explanation.frames)
        else:
            explanation.findings = _nearby(findings, scene)
    explanations.sort(key=_importance)
    return Diagnosis(_without_repeats(explanations), version)


def _read(log: str, checkout: Checkout) -> list[Explanation]:
    errors = parse_log(log)
    explanations = [_locate(error, checkout) for error in _distinct(errors)]
    own = [found for found in explanations if not (found.recognition and found.recognition.known.passes_on)]
    explanations = own if any(not found.error.is_warning for found in own) else explanations
    crashes = [found for found in explanations if not found.error.is_warning]
    if not crashes:
        explanations += [_locate(error, checkout) for error in _distinct(bare_messages(log))]
    known = [found for found in explanations if found.recognition]
    if any(not found.error.is_warning for found in known):
        return known
    # Launchers add tracebacks of their own: the last one that enters this checkout is the script's.
    unknown = crashes or ([] if known else explanations)
    unknown = [found for found in unknown if found.frames] or unknown
    if not known and not unknown:
        raise NoErrorFound("no traceback, warning or known torch error was found in it")
    return known + unknown[-1:]


def _distinct(errors: list[LoggedError]) -> list[LoggedError]:
    """Every rank reports the same error. A wrapper's message gives way to the error that it wraps."""
    wrappers = {error.wrapped_by for error in errors if error.wrapped_by}
    first: dict[object, LoggedError] = {}
    for error in errors:
        if error.message not in wrappers:
            wording = "".join(char for char in error.headline[:MAX_HEADLINE] if not char.isdigit())
            first.setdefault((wording, *((frame.path, frame.line) for frame in error.frames)), error)
    warnings = [error for error in first.values() if error.is_warning]
    known_warnings = [error for error in warnings if recognise(error, error.frames)]
    crashes = [error for error in first.values() if not error.is_warning]
    return crashes[-MAX_ERRORS:] + (known_warnings or warnings)[-MAX_ERRORS:]


def _locate(error: LoggedError, checkout: Checkout) -> Explanation:
    places = checkout.place([*error.frames, *error.forward])
    frames, forward = places[: len(error.frames)], places[len(error.frames) :]
    last_own = max((index for index, place in enumerate(frames) if place), default=0)
    recognition = recognise(error, error.frames[last_own:])
    return Explanation(error, recognition, list(filter(None, frames)), list(filter(None, forward)))


def _causes(
    findings: Sequence[Diagnostic], scene: Scene, recognition: Recognition, frames: list[Position]
) -> list[tuple[Diagnostic, Evidence]]:
    known = recognition.known
    weighed = [
        (found, scene.weigh(found, recognition.hint)) for found in findings if found.rule in known.rules
    ]
    if known.at_cause and frames:
        needed = Closeness.SAME_FILE if frames[-1].quote_differs else Closeness.RELATED_ON_FRAME
        weighed = [pair for pair in weighed if pair[1].link >= needed]
    elif frames and (not known.certain or any(evidence.link for _, evidence in weighed)):
        weighed = [pair for pair in weighed if pair[1].link]
    return sorted(
        weighed,
        key=lambda pair: (pair[1].strength, -known.rules.index(pair[0].rule), -pair[1].distance),
        reverse=True,
    )


def _nearby(findings: Sequence[Diagnostic], scene: Scene) -> list[tuple[Diagnostic, Evidence]]:
    weighed = [(found, scene.weigh(found, None)) for found in findings]
    near = [pair for pair in weighed if pair[1].link >= Closeness.SAME_FILE]

    def order(pair: tuple[Diagnostic, Evidence]) -> tuple[int, ...]:
        found, (link, _, distance) = pair
        return (link < Closeness.ON_FRAME, found.level != "error", -link, distance)

    return sorted(near, key=order)[:MAX_NEARBY]


def _importance(explanation: Explanation) -> tuple[int, bool]:
    """A crash that we know comes before a warning, and a warning before guesses about an unknown crash."""
    findings, recognition = explanation.findings, explanation.recognition
    if recognition is None:
        rank = 2 if findings and findings[0][1].link >= Closeness.ON_LAST_FRAME else 4
    elif explanation.error.is_warning:
        rank = 3 if recognition.known.certain else 5
    else:
        rank = 0 if recognition.known.certain else 1
    return rank, not findings


def _without_repeats(explanations: list[Explanation]) -> list[Explanation]:
    shown: set[Diagnostic] = set()
    meanings: set[str] = set()
    kept: list[Explanation] = []
    for explanation in explanations:
        had_findings = bool(explanation.findings)
        explanation.findings = [pair for pair in explanation.findings if pair[0] not in shown]
        shown.update(found for found, _ in explanation.findings)
        if explanation.recognition and not explanation.findings:
            known = explanation.recognition.known
            is_noise = explanation.error.is_warning and not known.certain and len(explanations) > 1
            if kept and (had_findings or is_noise or known.meaning in meanings):
                continue
        if explanation.recognition:
            meanings.add(explanation.recognition.known.meaning)
        kept.append(explanation)
    return kept


def render_diagnosis(
    diagnosis: Diagnosis, format_name: str, color: bool = False, rules: Mapping[str, str] | None = None
) -> tuple[str, str]:
    """Standard output and standard error. Formats that programs read get their prose on the latter."""
    parts = []
    for explanation in diagnosis.explanations:
        parts.append(_account(explanation))
        if explanation.models:
            parts.append(summaries.as_text(explanation.models, with_layers=False))
        if format_name == "full":
            for found, evidence in explanation.findings:
                parts.append(
                    f"{render('full', [found], color=color).rstrip()}\nwhy: {printable(evidence.reason)}\n"
                )
    if diagnosis.torch_version:
        parts.append(
            f"The log points to torch {diagnosis.torch_version}: that is the target, unless you set one.\n"
        )
    if format_name == "full":
        return "\n".join(parts), ""
    return render(format_name, diagnosis.findings, rules=rules), "\n".join(parts)


def _account(explanation: Explanation) -> str:
    headline = explanation.error.headline
    shortened = headline if len(headline) <= MAX_HEADLINE else f"{headline[:MAX_HEADLINE]}..."
    lines = [f"> {printable(shortened)}"]
    if explanation.frames:
        last = explanation.frames[-1]
        where = position(last.path, last.line, 1, last.cell).rpartition(":")[0]
        lines.append(f"  at {where}" + (" (the file has changed since)" if last.quote_differs else ""))
    elif explanation.error.frames:
        lines.append("  (none of its frames is in the files that were checked)")
    known = explanation.recognition.known if explanation.recognition else None
    meaning = known and f"{known.meaning} Next: {known.next_step}"
    text = f"{meaning or 'This message was not recognised.'} {_verdict(explanation)}"
    return "\n".join([*lines, "", fill(text, TEXT_WIDTH, break_on_hyphens=False), ""])


def _verdict(explanation: Explanation) -> str:
    if explanation.recognition is None:
        if explanation.findings:
            return "The findings below are on or near its frames, and may have nothing to do with it."
        return "No finding is near its frames."
    if not explanation.findings:
        return "No finding explains it."
    if explanation.recognition.known.certain and explanation.findings[0][1].link:
        return "The findings below can cause it, likeliest first."
    return "The findings below are possible causes only."
