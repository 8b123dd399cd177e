"""The architecture: who may import whom, and what the core may not hold."""

import ast
import graphlib
import re
import sys
from collections import Counter
from functools import cache
from importlib.util import resolve_name

import pytest
import tomli

import torchlint.api
from tests.support.paths import ROOT

_BELOW_PROOFS = {"syntax", "knowledge", "shapes", "model"}
_CORE = _BELOW_PROOFS | {"project", "interp", "semantics", "fixing", "visitors"}
_ON_THE_ENGINE = {"engine", "project", "version"} | _BELOW_PROOFS
MAY_IMPORT = {
    "version": set(),
    "syntax": set(),
    "knowledge": set(),
    "project": {"syntax", "knowledge"},
    "shapes": {"knowledge"},
    "model": {"syntax", "knowledge", "shapes"},
    "interp": {"model", "project", "syntax"},
    "memory": {"knowledge", "shapes"},
    "semantics": {"interp", "project", "memory"} | _BELOW_PROOFS,
    "summary": {"semantics", "memory"} | _BELOW_PROOFS,
    "fixing": _BELOW_PROOFS,
    "visitors": {"fixing", "model", "shapes", "syntax"},
    "api": {"visitors", "fixing"} | _BELOW_PROOFS,
    "rules": {"api"},
    "coverage": _BELOW_PROOFS,
    "engine": _CORE | {"version", "coverage", "summary"},
    "diagnose": _ON_THE_ENGINE | {"frontends"},
    "frontends": _ON_THE_ENGINE | {"diagnose"},
    "codemods": _ON_THE_ENGINE | {"frontends"},
    "testing": _ON_THE_ENGINE | {"frontends"},
    "__init__": _ON_THE_ENGINE | {"frontends", "visitors"},
    "__main__": {"frontends"},
}
# Besides the standard library. torch is not among them.
LIBRARIES = {
    "libcst": {"syntax", "fixing", "visitors", "rules", "codemods"},
    "tomli": {"project", "engine", "knowledge"},
    "packaging": {"project"},
    "yaml": {"project"},
    "pathspec": {"engine"},
    "flake8": {"frontends", "testing"},
    "pygls": {"frontends"},
    "lsprotocol": {"frontends"},
}


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(("torchlint", *parts) if parts[0] == "rules" else parts).removesuffix(".__init__")


FILES = {
    module_name(path): path for top in ("torchlint", "rules") for path in sorted((ROOT / top).rglob("*.py"))
}
RULES = {name for name in FILES if re.search(r"\.tl\d{3}_", name)}


def layer_of(module):
    return [*module.split("."), "__init__"][1]


@cache
def tree_of(module):
    return ast.parse(FILES[module].read_bytes())


@cache
def imported_names(module):
    """Those under `TYPE_CHECKING` and in functions too."""
    found = set()
    for node in ast.walk(tree_of(module)):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            found.update(f"{origin}.{alias.name}" for alias in node.names)
    return found


def imported_modules(module):
    return {
        name if name in FILES else name.rpartition(".")[0] for name in imported_names(module)
    } & FILES.keys()


def reached_from(roots):
    found = list(roots)
    for module in found:
        found += imported_modules(module) - {"torchlint.api", *found}
    return set(found)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_it_may(layer):
    wrong = []
    for module in (each for each in FILES if layer_of(each) == layer):
        wrong += [
            (module, each)
            for each in imported_modules(module)
            if layer_of(each) not in {layer, *MAY_IMPORT[layer]}
        ]
        packages = {name.partition(".")[0] for name in imported_names(module)} - {"torchlint"}
        wrong += [
            (module, each)
            for each in packages - sys.stdlib_module_names
            if layer not in LIBRARIES.get(each, ())
        ]
    assert not wrong


def test_every_layer_is_listed():
    assert {layer_of(module) for module in FILES} == MAY_IMPORT.keys()


def test_there_is_no_import_circle():
    """The interpreter's own modules recurse into each other, as Python's grammar does."""
    graph = {module: imported_modules(module) for module in FILES if layer_of(module) != "interp"}
    graphlib.TopologicalSorter(graph).prepare()


def test_the_core_holds_no_file_that_only_rules_use():
    """A proof is the core's, whoever asks for it. The handlers are imported by name."""
    from torchlint.semantics.handlers import ORDER
    from torchlint.shapes.table import FAMILIES

    roots = [module for module in FILES if layer_of(module) not in _CORE | {"api", "rules"}]
    roots += [f"torchlint.semantics.{name}" for name in ORDER]
    roots += [f"torchlint.shapes.{name}" for name in FAMILIES]
    roots += [
        module for module in FILES if "Proof." in FILES[module].read_text("utf-8") and ".proofs." in module
    ]
    core = {module for module in FILES if layer_of(module) in _CORE and FILES[module].name != "__init__.py"}
    assert core - reached_from(roots) == set()


def test_the_model_holds_no_function_that_only_rules_use():
    """`model.report` is how a rule speaks."""
    used = Counter(
        getattr(node, "id", getattr(node, "attr", ""))
        for module in FILES
        if layer_of(module) not in ("api", "rules")
        for node in ast.walk(tree_of(module))
    )
    models = (module for module in FILES if layer_of(module) == "model" and ".report." not in module)
    defined = (node.name for module in models for node in tree_of(module).body if hasattr(node, "name"))
    assert [name for name in defined if not used[name]] == []


def test_a_helper_lives_with_the_families_that_use_it():
    users = {}
    for rule in RULES:
        for module in reached_from([rule]) - {rule}:
            users.setdefault(module, set()).add(rule.split(".")[2])
    helpers = {module for module in FILES if module.count(".") == 3 and layer_of(module) == "rules"} - RULES
    homes = {
        module: "shared" if len(users.get(module, ())) > 1 else "".join(users.get(module, ()))
        for module in helpers
    }
    assert {module: home for module, home in homes.items() if home != module.split(".")[2]} == {}
    assert RULES.isdisjoint(users)


def test_the_api_is_a_short_list_of_what_rules_use():
    used = {name.rpartition(".")[2] for module in FILES for name in imported_names(module) if ".api." in name}
    assert sorted(torchlint.api.__all__) == sorted(used)
    assert FILES["torchlint.api"].read_text("utf-8").count("\n") <= 110


def test_no_two_public_classes_share_a_name():
    classes = (node for module in FILES for node in tree_of(module).body if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_core_names_no_rule():
    """But for the engine's own codes, TL09x. Docstrings may give examples."""
    named = []
    for module in (each for each in FILES if layer_of(each) in _CORE | {"api", "engine"}):
        nodes = list(ast.walk(tree_of(module)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        named += [
            (module, each.lineno) for each in constants if re.fullmatch(r"TL[1-9]\d\d", str(each.value))
        ]
    assert not named


def test_every_package_is_in_the_wheel():
    listed = tomli.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {module_name(path.with_name("__init__.py")) for path in FILES.values()}


def test_only_a_proof_makes_a_built_in_fix_safe():
    """The engine's own fix removes a comment, and a team answers for its own."""
    naming = {
        (FILES[module].name, node.attr)
        for module in FILES
        if ".proofs." not in module
        for node in ast.walk(tree_of(module))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "Proof"
    }
    assert naming == {("check.py", "COMMENTS_ONLY"), ("rule.py", "AUTHORS_WORD")}
    calls = (node for rule in RULES for node in ast.walk(tree_of(rule)) if isinstance(node, ast.Call))
    reports = [call for call in calls if getattr(call.func, "attr", "") == "report"]
    claims = [
        each
        for call in reports
        for each in (*call.args[3:], *(k.value for k in call.keywords if k.arg == "safe"))
    ]
    assert claims and not any(isinstance(each, ast.Constant) for each in claims)
