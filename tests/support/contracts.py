"""A contract for import-linter, whose own ones see only the top package of a dependency."""

import ast
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


def imported_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


class OnlyTopLevel(Contract):
    """Only one file may import what lies below the top of these packages."""

    packages = fields.ListField(subfield=fields.StringField())
    allowed_file = fields.StringField()

    def check(self, graph, verbose):
        prefixes = tuple(f"{package}." for package in self.packages)
        found = [
            f"{path} imports {module}"
            for path in Path(self.session_options["root_packages"][0]).rglob("*.py")
            if path != Path(self.allowed_file)
            for module in imported_modules(path.read_text())
            if module.startswith(prefixes)
        ]
        return ContractCheck(kept=not found, metadata={"found": found})

    def render_broken_contract(self, check):
        for line in check.metadata["found"]:
            output.print_error(line)
