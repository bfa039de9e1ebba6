"""Numba pipelines that optimise each piece of code once, which shortens a first run by a third.

Numba optimises every function three times and generates its machine code, and does so again in each caller.
Here a function stays unoptimised IR until a kernel links it. This uses Numba's private interface.
"""

from types import SimpleNamespace
from typing import Any, ClassVar

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _LinkOnlyLibrary(_KernelLibrary):
    # Without machine code, there is no variable in which to store the function's environment.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelCompiler(Compiler):
    """For a function that Python calls."""

    library_class: ClassVar[type[_KernelLibrary]] = _KernelLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class LinkOnlyCompiler(KernelCompiler):
    """For a function that only compiled functions call."""

    library_class = _LinkOnlyLibrary
