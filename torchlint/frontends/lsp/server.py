"""The language server: keeps the open texts, and checks each shortly after the typing stops."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from torchlint.engine.configuration import Configuration
from torchlint.engine.discovery import is_excluded
from torchlint.engine.registry import team_rules, use_team_rules
from torchlint.frontends.lsp import tensors
from torchlint.frontends.lsp.program import FIX_ALL, Buffer, Program
from torchlint.frontends.lsp.text import Text
from torchlint.project.config import ConfigError
from torchlint.version import VERSION

TYPING_PAUSE_SECONDS = 0.2

_PYTHON_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    notebook_selector=[types.NotebookDocumentFilterWithCells([types.NotebookCellLanguage("python")])]
)


class Server:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        # Under incremental sync, pygls would clamp a change's range to its own lines before we see it.
        # Cells are still sent in ranges, about which it complains; `Text` applies them.
        full = types.TextDocumentSyncKind.Full
        logging.getLogger("pygls.workspace.text_document").setLevel(logging.CRITICAL)
        self._server = LanguageServer(
            "torchlint", VERSION, text_document_sync_kind=full, notebook_document_sync=_PYTHON_NOTEBOOKS
        )
        self._texts: dict[str, Text] = {}
        """Of scripts and of cells."""
        self._open: set[str] = set()
        """Scripts and notebooks."""
        self._pending: dict[str, asyncio.TimerHandle] = {}
        self._config_error = ""
        self._was_shut_down = False
        self._on(types.SHUTDOWN, self._shut_down)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self._did_open)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self._did_change)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self._did_close)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._disk_changed)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._disk_changed)
        self._on(types.NOTEBOOK_DOCUMENT_DID_OPEN, self._did_open_notebook)
        self._on(types.NOTEBOOK_DOCUMENT_DID_CHANGE, self._did_change_notebook)
        self._on(types.NOTEBOOK_DOCUMENT_DID_CLOSE, self._did_close_notebook)
        kinds = types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix, FIX_ALL])
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, kinds)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        self._on(types.TEXT_DOCUMENT_INLAY_HINT, self._inlay_hints)

    def run(self) -> int:
        self._server.start_io()
        return 0 if self._was_shut_down else 1

    def _on(self, method: str, handler: Callable[[Any], object], options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        self._server.feature(method, options)(lambda params: handler(params))

    def _shut_down(self, _: None) -> None:
        self._was_shut_down = True
        for timer in self._pending.values():
            timer.cancel()

    def _did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        self._remember([params.text_document])
        self._open.add(params.text_document.uri)
        self._publish(params.text_document.uri)

    def _did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        self._apply(params.text_document.uri, params.content_changes)
        self._publish_soon(params.text_document.uri)

    def _did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._open.discard(params.text_document.uri)
        self._forget([params.text_document])

    def _disk_changed(self, _: object) -> None:
        """Any open file may import the one that changed."""
        tensors.forget()
        for uri in self._open:
            self._publish_soon(uri)

    def _did_open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        self._remember(params.cell_text_documents)
        self._open.add(params.notebook_document.uri)
        self._publish(params.notebook_document.uri)

    def _did_change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        cells = params.change.cells
        if cells is None:
            return
        if cells.structure:
            self._forget(cells.structure.did_close or ())
            self._remember(cells.structure.did_open or ())
        for content in cells.text_content or ():
            self._apply(content.document.uri, content.changes)
        self._publish_soon(params.notebook_document.uri)

    def _did_close_notebook(self, params: types.DidCloseNotebookDocumentParams) -> None:
        self._open.discard(params.notebook_document.uri)
        self._forget(params.cell_text_documents)

    def _program_around(self, uri: str) -> Program | None:
        notebook = self._server.workspace.get_notebook_document(cell_uri=uri)
        return self._program(notebook.uri if notebook else uri)

    def _hover(self, params: types.HoverParams) -> types.Hover | None:
        program = self._program_around(uri := params.text_document.uri)
        return tensors.hover(program, uri, params.position) if program else None

    def _inlay_hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        program = self._program_around(uri := params.text_document.uri)
        return tensors.hints(program, uri, params.range) if program else []

    def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, only = params.text_document.uri, params.context.only
        program = self._program_around(uri)
        if program is None:
            return []

        def is_wanted(kind: str) -> bool:
            return not only or any(f"{kind}.".startswith(f"{getattr(k, 'value', k)}.") for k in only)

        # Editors ask at every move of the cursor, and fixes cost much more than a check.
        is_idle = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic and not only
        if is_idle and not any(found.source == "torchlint" for found in params.context.diagnostics):
            return []
        actions = list(program.quick_fixes(uri, params.range)) if is_wanted("quickfix") else []
        if is_wanted(FIX_ALL) and (fix_all := program.fix_all()):
            actions.append(fix_all)
        return actions

    def _remember(self, documents: Iterable[types.TextDocumentItem]) -> None:
        for document in documents:
            self._texts[document.uri] = Text(document.text, self._encoding)

    def _apply(self, uri: str, changes: Iterable[types.TextDocumentContentChangeEvent]) -> None:
        for change in changes if uri in self._texts else ():
            self._texts[uri] = self._texts[uri].changed(change)

    def _forget(self, documents: Iterable[types.TextDocumentIdentifier]) -> None:
        for document in documents:
            self._texts.pop(document.uri, None)
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(document.uri, []))

    def _publish_soon(self, uri: str) -> None:
        if uri in self._pending:
            self._pending[uri].cancel()
        self._pending[uri] = asyncio.get_running_loop().call_later(TYPING_PAUSE_SECONDS, self._publish, uri)

    def _publish(self, uri: str) -> None:
        program = self._program(uri)
        found = program.diagnostics() if program else {}
        for part in self._parts(uri).values():
            version = self._server.workspace.get_text_document(part.uri).version
            params = types.PublishDiagnosticsParams(part.uri, found.get(part.uri, []), version)
            self._server.text_document_publish_diagnostics(params)

    def _program(self, uri: str) -> Program | None:
        """`None` if there is nothing to check, or a setting, a team's rule or the installation is wrong."""
        parts = self._parts(uri)
        if not parts:
            return None
        # A buffer that was never saved stands in the workspace's root.
        path = to_fs_path(uri) or os.path.join(self._server.workspace.root_path or os.getcwd(), "untitled")
        if (None not in parts) != path.endswith(".ipynb"):
            path += ".py" if None in parts else ".ipynb"
        try:
            use_team_rules(team_rules().paths)  # again, if they were edited
            settings = self._configuration.reloaded().settings_for(path)
            if is_excluded(path, settings):
                return None
        except (ConfigError, ImportError) as error:
            if str(error) != self._config_error:
                message = types.ShowMessageParams(types.MessageType.Error, f"torchlint: {error}")
                self._server.window_show_message(message)
            self._config_error = str(error)
            return None
        self._config_error = ""
        return Program(path, parts, settings, self._encoding)

    def _parts(self, uri: str) -> dict[int | None, Buffer]:
        if uri not in self._open:
            return {}
        notebook = self._server.workspace.get_notebook_document(notebook_uri=uri)
        if notebook is None:
            return {None: Buffer(uri, self._texts[uri])}
        return {
            number: Buffer(cell.document, self._texts[cell.document])
            for number, cell in enumerate(notebook.cells, 1)
            if cell.kind == types.NotebookCellKind.Code and cell.document in self._texts
        }

    @property
    def _encoding(self) -> str:
        agreed = self._server.workspace.position_encoding or "utf-16"
        return agreed.value if isinstance(agreed, types.PositionEncodingKind) else agreed
