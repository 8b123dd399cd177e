"""Print the CPU seconds that the language server spends on one edit: `editor_session.py PYTHON SCRIPT`.

It is the difference between two runs of the server, which both open the script, divided by the number of
edits that the second also gets. Each edit adds a statement, and waits for the new diagnostics.
"""

from __future__ import annotations

import asyncio
import resource
import sys
import tokenize
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

EDITS = 5
PATIENCE_SECONDS = 600


async def edit(python: str, script: Path, edits: int) -> None:
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue[object]()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(python, "-m", "torchlint", "--isolated", "--lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    with tokenize.open(script) as file:
        uri, text = script.resolve().as_uri(), file.read()
    item = types.TextDocumentItem(uri, "python", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await asyncio.wait_for(published.get(), PATIENCE_SECONDS)
    for version in range(1, edits + 1):
        change = types.TextDocumentContentChangeWholeDocument(f"{text}\nedited = {version}\n")
        document = types.VersionedTextDocumentIdentifier(version, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        await asyncio.wait_for(published.get(), PATIENCE_SECONDS)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]


def server_seconds(python: str, script: Path, edits: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    asyncio.run(edit(python, script, edits))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    python, script = sys.argv[1], Path(sys.argv[2])
    print((server_seconds(python, script, EDITS) - server_seconds(python, script, 0)) / EDITS)
