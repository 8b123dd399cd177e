"""The tensors of one training step are more than the GPU holds."""

from collections.abc import Iterator

from torchlint.api import Finding, Trace, amount, rule


@rule("TL657", "exceeds-gpu-memory", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    for site, model in trace.too_large()[:1]:
        fit, parts = model.fit, model.parts
        if fit is None or parts is None or model.peak_bytes is None:
            continue
        largest = max(parts, key=parts.__getitem__)
        cure = f"batches of up to {fit.largest_batch} fit; " if fit.largest_batch else ""
        yield Finding(
            site,
            f"a training step holds {amount(model.peak_bytes)} of tensors, {amount(parts[largest])} of them "
            f"{largest}, and the GPU has {amount(fit.gpu_bytes)}; {cure}see --summary",
        )
