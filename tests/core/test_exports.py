import ast
from pathlib import Path

from support.runs import ROOT

import pql_hydra


def test_type_checkers_see_the_names_that_a_program_gets():
    source = ast.parse(Path(pql_hydra.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in source.body if isinstance(node, ast.If))
    assert block.test.id == "TYPE_CHECKING"
    # Only `name as name` tells a type checker that an import is exported.
    typed = {alias.asname: line.module for line in block.body for alias in line.names}
    assert typed == {name: f"pql_hydra.{module}" for name, module in pql_hydra._MODULES.items()}


def test_every_public_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    for name in pql_hydra.__all__:
        assert name == "Loss" or getattr(pql_hydra, name).__name__ == name  # Loss is a type alias
        assert f"`{name}" in manual
