"""A plugin's version is its base class's version, "+" and a digest of its code."""

import ast
from functools import cache
from hashlib import sha256

from nnexp.trainers.method import Method


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def compute_file_digest(source: bytes) -> str:
    """Hash the bytes of `source`. The versions in format-1 results contain this digest."""
    return sha256(source).hexdigest()[:16]


@cache
def compute_code_digest(source: bytes) -> str:
    """Hash `source` without its comments, docstrings and formatting."""
    # Unlike ast.dump, the text of ast.unparse does not change when a Python release adds a field to a node.
    return compute_file_digest(ast.unparse(_DocstringRemover().visit(ast.parse(source))).encode())


def is_equivalent_version(method: type[Method], stored_version: str, stored_source: bytes | None) -> bool:
    """Return whether runs stored under `stored_version` come from the code of `method`.

    `stored_source` is the plugin file that was stored with them, if any. It is parsed, never executed.
    """
    if stored_version == method.version or method.source is None:
        return stored_version == method.version
    code_digest = compute_code_digest(method.source)
    return any(
        stored_version == method.version.replace(code_digest, compute_file_digest(source))
        and compute_code_digest(source) == code_digest
        for source in filter(None, (method.source, stored_source))
    )
