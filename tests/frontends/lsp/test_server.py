"""`torchlint --lsp` as a process, driven over stdio by pygls's client."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import wraps
from random import Random

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

import torchlint
from tests.support.paths import ROOT
from torchlint.frontends.lsp.program import FIX_ALL, Buffer, Program
from torchlint.frontends.lsp.text import Text
from torchlint.model.report.diagnostics import Diagnostic, RelatedLocation

# A form feed and U+2028 end a line for `str.splitlines`, but not for Python or an editor.
SCRIPT = "import torch\r\n\x0c\r\n# \u2028\r\na = ('😀é', x.cuda(async=True))\r\nb = y.cuda(async=True)\r\n"
BEFORE_FINDING = "a = ('😀é', x.cuda("
EVERYTHING = types.Range(types.Position(0, 0), types.Position(99, 0))


def units(text, encoding):
    return (
        len(text.encode())
        if encoding == "utf-8"
        else len(text.encode(f"{encoding}-le")) * 8 // int(encoding[4:])
    )


def apply(text, edits, encoding="utf-16"):
    """What an editor does with edits."""
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)

    def offset(at):
        line = lines[at.line]
        column = next(end for end in range(len(line) + 1) if units(line[:end], encoding) == at.character)
        return len("".join(lines[: at.line])) + column

    for edit in sorted(edits, key=lambda edit: offset(edit.range.start), reverse=True):
        text = text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]
    return text


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("editor", "1")
        self.inbox = asyncio.Queue()
        self.messages = []
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.inbox.put_nowait(params))
        self.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: self.messages.append(params.message))

    async def published(self, uri):
        while (params := await self.inbox.get()).uri != uri:
            pass
        return list(params.diagnostics)

    async def open(self, uri, text):
        item = types.TextDocumentItem(uri, "python", 1, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.published(uri)

    async def actions(self, uri, selection, only):
        context = types.CodeActionContext([], only=[only])
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), selection, context)
        return await self.text_document_code_action_async(params)


@asynccontextmanager
async def session(root, *flags, encoding="utf-16"):
    editor = Editor()
    await editor.start_io(sys.executable, "-m", "torchlint", "--lsp", *flags)
    capabilities = types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=[encoding])
    )
    await editor.initialize_async(types.InitializeParams(capabilities, root_uri=root.as_uri()))
    editor.initialized(types.InitializedParams())
    try:
        yield editor
    finally:
        await editor.shutdown_async(None)
        editor.exit(None)
        await editor.stop()


def synchronous(test):
    return wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 120)))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8", "utf-32"])
@synchronous
async def test_diagnostics_typing_and_fixes(tmp_path, encoding):
    uri = (tmp_path / "tré in.py").as_uri()
    async with session(tmp_path, encoding=encoding) as editor:
        first, second = await editor.open(uri, SCRIPT)
        column = units(BEFORE_FINDING, encoding)
        assert first.range == types.Range(types.Position(3, column), types.Position(3, column + 10))
        assert (first.code, first.source, first.severity) == (
            "TL803",
            "torchlint",
            types.DiagnosticSeverity.Error,
        )

        (quick,) = await editor.actions(uri, first.range, "quickfix")
        assert quick.is_preferred
        assert apply(SCRIPT, quick.edit.changes[uri], encoding) == SCRIPT.replace("async", "non_blocking", 1)
        (fix_all,) = await editor.actions(uri, EVERYTHING, "source.fixAll")
        assert fix_all.kind == FIX_ALL
        assert apply(SCRIPT, fix_all.edit.changes[uri], encoding) == SCRIPT.replace("async", "non_blocking")

        deletion = types.TextDocumentContentChangePartial(first.range, "")
        document = types.VersionedTextDocumentIdentifier(version=2, uri=uri)
        editor.text_document_did_change(types.DidChangeTextDocumentParams(document, [deletion]))
        assert await editor.published(uri) == [second]

        editor.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
        assert await editor.published(uri) == []
        assert editor.messages == []


@synchronous
async def test_settings_noqa_and_bad_input(tmp_path):
    uri = (tmp_path / "train.py").as_uri()
    config = tmp_path / "pyproject.toml"
    config.write_text('[tool.torchlint]\nextend-exclude = ["vendor"]\n')
    saved = types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri))
    async with session(tmp_path) as editor:
        assert await editor.open((tmp_path / "vendor" / "old.py").as_uri(), SCRIPT) == []
        assert len(await editor.open("untitled:Untitled-1", SCRIPT)) == 2
        broken = (tmp_path / "broken.py").as_uri()
        assert [found.code for found in await editor.open(broken, "import torch\ndef f(:")] == ["TL090"]
        assert not await editor.actions(broken, EVERYTHING, "source.fixAll")
        assert len(await editor.open(uri, SCRIPT.rstrip() + "  # noqa: TL803\n")) == 1

        config.write_text('[tool.torchlint]\nignore = ["TL803"]\n')
        editor.text_document_did_save(saved)
        assert await editor.published(uri) == [] and editor.messages == []

        config.write_text("[tool.torchlint]\nselct = []\n")
        assert await editor.open((tmp_path / "other.py").as_uri(), SCRIPT) == []
        assert len(editor.messages) == 1 and "selct" in editor.messages[0]


@synchronous
async def test_a_notebook_is_checked_and_fixed_by_cell(tmp_path):
    uri = (tmp_path / "nb.ipynb").as_uri()
    texts = {"cell:a": "import torch\n!ls", "cell:b": "# Title", "cell:c": "%time 1\nx.cuda(async=True)"}
    kinds = [types.NotebookCellKind.Code, types.NotebookCellKind.Markup, types.NotebookCellKind.Code]
    notebook = types.NotebookDocument(uri, "jupyter-notebook", 1, list(map(types.NotebookCell, kinds, texts)))
    items = [types.TextDocumentItem(cell, "python", 1, text) for cell, text in texts.items()]
    async with session(tmp_path) as editor:
        editor.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
        (found,) = await editor.published("cell:c")
        assert found.range.start == types.Position(1, 7)
        for kind in ("quickfix", FIX_ALL):
            (action,) = await editor.actions("cell:c", found.range, kind)
            assert list(action.edit.changes) == ["cell:c"]
            assert (
                apply(texts["cell:c"], action.edit.changes["cell:c"]) == "%time 1\nx.cuda(non_blocking=True)"
            )

        typed = types.NotebookDocumentCellContentChanges(
            types.VersionedTextDocumentIdentifier(version=2, uri="cell:c"),
            [types.TextDocumentContentChangePartial(found.range, "")],
        )
        change = types.NotebookDocumentChangeEvent(
            cells=types.NotebookDocumentCellChanges(text_content=[typed])
        )
        identifier = types.VersionedNotebookDocumentIdentifier(2, uri)
        editor.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, change))
        assert await editor.published("cell:c") == []


@synchronous
async def test_a_team_rule_is_loaded_again_when_it_is_edited(tmp_path):
    rule, text = tmp_path / "rule.py", (ROOT / "examples/team_rules/loose_load.py").read_text("utf-8")
    script = "import torch\ntorch.nn.Linear(1, 1).load_state_dict(s, strict=False)\n"
    rule.write_text(text)
    async with session(tmp_path, "--rules", str(rule)) as editor:
        (found,) = await editor.open((tmp_path / "a.py").as_uri(), script)
        assert found.code == "TLX001"
        rule.write_text("def (")
        assert await editor.open((tmp_path / "b.py").as_uri(), script) == []
        assert "SyntaxError" in editor.messages[0]
        rule.write_text(text.replace("hides missing keys", "is banned"))
        (found,) = await editor.open((tmp_path / "c.py").as_uri(), script)
        assert found.message.endswith("is banned")


def test_related_locations_in_this_file_and_another(tmp_path, monkeypatch):
    here, there = tmp_path / "train.py", tmp_path / "helpers.py"
    there.write_text("pass\n'😀😀'; model.cuda()\n", encoding="utf-8")
    related = (RelatedLocation(str(here), 1, 6, "built"), RelatedLocation(str(there), 2, 7, "moved"))
    found = Diagnostic(str(here), 2, 1, 2, 2, "TL101", "rule", "warning", "late move", related)
    monkeypatch.setattr("torchlint.frontends.lsp.program.check_source", lambda *_, **__: [found])
    parts = {None: Buffer("file:as-sent", Text("'😀'; opt\nx\n", "utf-16"))}
    (sent,) = Program(str(here), parts, torchlint.Settings(), "utf-16").diagnostics()["file:as-sent"]
    assert [
        (item.location.uri, item.location.range.start, item.message) for item in sent.related_information
    ] == [
        ("file:as-sent", types.Position(0, 6), "built"),
        (there.as_uri(), types.Position(1, 8), "moved"),
    ]


def test_edits_turn_any_text_into_any_other():
    random = Random(0)
    for _ in range(500):
        old, new = (
            "".join(random.choices(["a", "😀", "\n", "\r\n", "\r", "\x0c"], k=random.randrange(8)))
            for _ in "12"
        )
        edits = Text(old, "utf-16").edits_to(new)
        assert apply(old, edits) == new
        for edit in edits:
            change = types.TextDocumentContentChangePartial(edit.range, edit.new_text)
            assert Text(old, "utf-16").changed(change).content == new


def test_without_the_extra_it_says_what_to_install():
    hide = (
        "import sys, runpy; sys.modules['pygls'] = None; runpy.run_module('torchlint', run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", hide, "--lsp"], capture_output=True, text=True, input="")
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install 'torchlint[lsp]'" in result.stderr and "Traceback" not in result.stderr


@synchronous
async def test_hovers_and_hints_show_tensors(tmp_path):
    text = "import torch\né = torch.rand(8, 3).cuda()\nkinds = é.argmax(1)\né.unsqueeze_(0)\nname = 'a'\n"
    document = types.TextDocumentIdentifier((tmp_path / "train.py").as_uri())
    async with session(tmp_path) as editor:
        await editor.open(document.uri, text)
        hints = await editor.text_document_inlay_hint_async(types.InlayHintParams(document, EVERYTHING))
        assert [(each.position.line, each.position.character, each.label) for each in hints] == [
            (1, 1, ": (8, 3) float32 on gpu"),
            (2, 5, ": (8,) int64 on gpu"),
        ]
        shown = [
            await editor.text_document_hover_async(types.HoverParams(document, types.Position(*at)))
            for at in ((2, 8), (2, 12), (4, 1))
        ]
        assert [each and each.contents.value for each in shown] == [
            "(8, 3) float32 on gpu",
            "(8,) int64 on gpu",
            None,
        ]
