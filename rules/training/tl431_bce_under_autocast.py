"""Binary cross entropy on probabilities runs under CUDA autocast."""

from collections.abc import Iterator

from torchlint.api import Autocasting, Finding, Operation, Related, Trace, finding_at, rule

from ..shared.attempts import is_attempt


@rule("TL431", "bce-under-autocast", "error")
def check(trace: Trace) -> Iterator[Finding]:
    blocks = trace.all(Autocasting)
    for loss in trace.all(Operation) if blocks else ():
        is_layer = loss.module is not None and loss.module.layer == "BCELoss"
        if not is_layer and not loss.name.endswith("binary_cross_entropy"):
            continue
        block = next((each for each in reversed(blocks) if each.index < loss.index < each.end), None)
        if block is None or not block.on_cuda or is_attempt(loss.site):
            continue
        # Where one option picks the loss and another autocast, nobody need ever use both.
        is_forced = trace.always(loss, given=block) or trace.always(block.enabled, given=block)
        if is_forced and trace.proves(block.enabled & block.on_cuda, loss):
            message = (
                "binary cross entropy on probabilities raises under CUDA autocast; pass logits to "
                "`binary_cross_entropy_with_logits`, or switch autocast off around it"
            )
            yield from finding_at(
                trace, loss.site, message, [Related(block.site, "autocast is switched on here")]
            )
