"""Executes a plugin's code in a private package, so that no stale or foreign module can take part."""

import builtins
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from itertools import count
from types import ModuleType
from typing import Any

from nnexp.plugins.sources import PluginSource

PLUGIN_FILENAME = "<plugin>"  # in tracebacks

_package_indices = count()


class PluginImporter(MetaPathFinder, Loader):
    """The plugin is the package `name`, and a user's module `m` is its submodule `name.m`."""

    def __init__(self, source: PluginSource) -> None:
        self.name, self._code = f"nnexp_plugin_{next(_package_indices)}", source.code
        self._modules = {f"{self.name}.{module.name}": module for module in source.modules}
        self._builtins = vars(builtins) | {"__import__": self._import_module}

    def import_plugin(self) -> ModuleType:
        sys.modules[self.name] = module = ModuleType(self.name)
        if self._modules:
            sys.meta_path.insert(0, self)  # it stays, for imports inside functions
            vars(module).update(__path__=[], __builtins__=self._builtins)
        exec(compile(self._code, PLUGIN_FILENAME, "exec"), vars(module))
        return module

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (module := self._modules.get(fullname)) is None:
            return None
        spec = ModuleSpec(fullname, self, origin=module.path)
        spec.has_location = module.path is not None
        if module.package_directories:
            spec.submodule_search_locations = list(module.package_directories)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self._modules[module.__name__]
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source.code, source.path or source.name, "exec"), vars(module))

    def _import_module(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top_level_name = f"{self.name}.{name.partition('.')[0]}"
        if level or top_level_name not in self._modules:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[top_level_name]
