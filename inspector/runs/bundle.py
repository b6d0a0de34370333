"""The probe's package as one file, which runs where the inspector is not installed."""

import ast
from collections import defaultdict
from pathlib import Path

from inspector import probe

PROBE_NAME = "inspector_probe.py"
"""What the probe's file is called where it runs."""
_WAYS_IN = ("inspector.probe.notebook", "inspector.probe.process")
_ENDING = """\
# A notebook's cell is named so too, but has no file.
if __name__ == "__main__" and "__file__" in globals():
    main()
"""


def probe_source() -> str:
    """Each module stands after those that it imports. They share one namespace, so their top-level names differ."""
    imports: defaultdict[str, set[str]] = defaultdict(set)
    bodies: dict[str, str] = {}

    def add(module: str) -> None:
        path = Path(probe.__file__).parents[2].joinpath(*module.split("."))
        source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
        tree, last_import = ast.parse(source), 0
        for node in tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin, last_import = getattr(node, "module", ""), node.end_lineno or 0
                if not origin.startswith("inspector."):
                    imports[origin].update(map(ast.unparse, node.names))
                elif origin not in bodies:
                    add(origin)
        heading = f"{module.removeprefix('inspector.')}: {ast.get_docstring(tree)}".splitlines()
        code = "\n".join(source.splitlines()[last_import:]).strip()
        bodies[module] = "".join(f"# {line}\n" for line in heading) + f"\n\n{code}\n"

    for module in _WAYS_IN:
        add(module)
    lines = [f"from __future__ import {', '.join(imports.pop('__future__'))}\n"]
    lines += [f"import {name}" for name in sorted(imports.pop(""))]
    lines += [f"from {origin} import {', '.join(sorted(names))}" for origin, names in sorted(imports.items())]
    return "\n\n".join(["\n".join([f'"""{probe.__doc__}"""\n', *lines, ""]), *bodies.values(), _ENDING])
