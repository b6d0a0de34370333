"""What the architecture promises of the code."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import inspector
from inspector import recipes
from inspector.rules import RULES, samples

PACKAGE = Path(inspector.__file__).parent
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def texts(tree):
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def imports(tree):
    named = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return [f"{node.module}.{alias.name}" for node in named for alias in node.names]


def dotted(path):
    return ".".join(("inspector", *path.with_suffix("").parts)).removesuffix(".__init__")


def names_imported(path):
    """Wherever the import stands: inside a function and under `TYPE_CHECKING` too."""
    for node in ast.walk(MODULES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), dotted(path.with_name("__init__.py")))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_no_module_imports_itself_through_others():
    modules = {*map(dotted, MODULES)}
    needs = {
        dotted(path): {name if name in modules else name.rpartition(".")[0] for name in names_imported(path)}
        for path in MODULES
    }
    TopologicalSorter(needs).prepare()


def test_no_module_stands_loose_at_the_top():
    assert sorted(path.name for path in PACKAGE.glob("*.py")) == ["__init__.py", "__main__.py"]


@pytest.mark.parametrize("folder", ["core", "rules"])
def test_core_and_rules_import_only_core_and_themselves(folder):
    ours = {
        name.split(".")[1]
        for path, tree in MODULES.items()
        if path.parts[0] == folder
        for name in imports(tree)
        if name.startswith("inspector.")
    }
    assert ours == {"core", folder}


def test_a_rule_is_named_only_in_rules():
    named = {(str(path), text) for path, tree in MODULES.items() for text in texts(tree) if text in RULES}
    assert [(path, rule) for path, rule in named if not path.startswith("rules")] == []


@pytest.mark.parametrize("name", ["llama-factory", "axolotl", "unsloth", "collie"])
def test_a_trainer_is_named_only_in_its_folder_the_registry_and_the_samples(name):
    spelling = re.compile(name.replace("-", ".?"), re.IGNORECASE)
    naming = {path for path, tree in MODULES.items() if any(map(spelling.search, texts(tree) + imports(tree)))}
    assert recipes.find(name).trainer
    # The probe runs without the recipes, and must know where a trainer keeps its compiled kernels.
    allowed = {Path("recipes/__init__.py"), Path("rules/samples.py"), Path("probe/guards/caches.py")}
    assert {path for path in naming - allowed if path.parts[:2] != ("recipes", name.replace("-", "_"))} == set()


def test_a_batch_cannot_be_changed():
    batch = inspector.inspect(samples.CLEAN_SEAM).lanes[0].batch
    (sequence,) = batch.sequences
    for owner, name in ((batch, "facts"), (batch.facts, "limit"), (sequence, "ids"), (sequence.masking, "trains_all")):
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    for array in (sequence.ids, sequence.labels, sequence.starts, sequence.inserted):
        with pytest.raises(TypeError):
            array[0] = 0
