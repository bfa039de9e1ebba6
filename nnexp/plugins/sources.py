"""The code of a plugin: its file, and the user's modules that it imports. It is what a worker receives."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path


@dataclass(frozen=True)
class ModuleSource:
    name: str
    code: bytes
    path: str | None  # None for a namespace package
    package_directories: tuple[str, ...] | None  # None unless it is a package


@dataclass(frozen=True)
class PluginSource:
    code: bytes
    modules: tuple[ModuleSource, ...] = ()  # sorted by name

    @cached_property
    def digest(self) -> str:
        """The hash of all the code, without its comments, docstrings and formatting."""
        parts = [_normalize_code(self.code)]
        parts += [f"# {module.name}\n{_normalize_code(module.code)}" for module in self.modules]
        return sha256("\n".join(parts).encode()).hexdigest()[:16]


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _normalize_code(code: bytes) -> str:
    # Unlike ast.dump, the text of ast.unparse does not change when a Python release adds a field to a node.
    return ast.unparse(_DocstringRemover().visit(ast.parse(code)))


def collect_source(path: Path) -> PluginSource:
    """Read the plugin at `path` and, transitively, the user's modules that its import statements name."""
    code, modules = path.read_bytes(), dict[str, ModuleSource | None]()
    pending = list(_list_imports(code, "<plugin>", None))
    while pending:
        parts = pending.pop().split(".")
        for name in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
            if name in modules:
                continue
            parent_name = name.rpartition(".")[0]
            if not parent_name:
                spec = _find_user_module(name, path.parent)
            elif (parent := modules[parent_name]) and parent.package_directories:
                spec = PathFinder.find_spec(parts[name.count(".")], parent.package_directories)
            else:
                spec = None
            modules[name] = module = _read_module(name, spec) if spec else None
            if module and module.path:
                package = name if module.package_directories else parent_name
                pending += _list_imports(module.code, module.path, package)
    return PluginSource(code, tuple(module for _, module in sorted(modules.items()) if module))


def _list_imports(code: bytes, filename: str, package: str | None) -> Iterator[str]:
    """Yield every name that an import statement of `code` may load as a module, inside functions too."""
    for node in ast.walk(ast.parse(code, filename)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (not node.level or package):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _find_user_module(name: str, plugin_directory: Path) -> ModuleSpec | None:
    """Find the top-level module `name` beside the plugin or on `sys.path`, unless it is a library."""
    if name in ("nnexp", "__main__") or name in sys.stdlib_module_names:
        return None
    if spec := find_spec(name):
        locations = spec.submodule_search_locations or filter(None, [spec.origin])
        if any(any(Path(location).parent.glob("*.dist-info")) for location in locations):
            return None  # an installer put it there
    PathFinder.invalidate_caches()
    return PathFinder.find_spec(name, [str(plugin_directory.absolute())]) or spec


def _read_module(name: str, spec: ModuleSpec) -> ModuleSource | None:
    """Return None for a module that has no Python source."""
    directories = spec.submodule_search_locations
    if spec.origin is None and directories:
        return ModuleSource(name, b"", None, tuple(directories))
    if not (spec.origin or "").endswith(".py"):
        return None
    code = Path(spec.origin or "").read_bytes()
    return ModuleSource(name, code, spec.origin, tuple(directories) if directories else None)
