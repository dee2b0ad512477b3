"""Every private part of numba that we use. pyproject.toml bounds numba to the tested version.

The public way to give a function a state, `structref`, counts references to each array that it
reads, which makes a voter's game ten times slower. Writing SIMD instructions needs numba's helpers
for LLVM, and compiling a class as it is written needs a pass over numba's intermediate code.
Nothing public turns compiled code into bytes, which `code_cache` needs.
"""

import inspect
import pickle
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite.binding import address_of_symbol
from numba.core import cgutils as cgutils
from numba.core import ir as ir
from numba.core import serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import RefType as RefType
from numba.core.imputils import iternext_impl as iternext_impl
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.postproc import VariableLifetime as VariableLifetime
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AttributeTemplate as AttributeTemplate
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import intrinsic, typeof_impl
from numba.np.numpy_support import as_dtype as as_dtype

from sim.core.code_cache import OUR_PACKAGES
from sim.core.garbage import uncollected

# There is no fastmath, so a function gives the same bits wherever it is inlined.
# It frees the GIL, so that another thread can end a process whose step never returns.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
"""Without numba's runtime (`_nrt`), nothing can allocate, and no array is reference counted."""
WITH_RUNTIME = {"_nrt": True}
"""Needed by a function that allocates, since it would inherit the option of its caller."""

_in_use: dict[Any, tuple[Any, ...]] = {}
"""Compiled code must outlive its entry point."""


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Return numba's form of a function, with our usual options."""
    return numba.njit(**OPTIONS | options)(function)


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into its callers.

    numba would optimise each function with all that it calls and make machine code of it, and so do
    the same work again at every level of calls. Here only the outermost function does.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class InnerCompiler(Compiler):  # type: ignore[misc]
    """Compiles a function that Python never calls, and that needs no Python object itself."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "inner")


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(FunctionPass):  # type: ignore[misc]
    _name = "rewrite"

    def __init__(self) -> None:  # numba declares it abstract.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.rewrite(state.func_ir)
        return True


def rewriting(rewrite: Callable[[Any], None], fail: Callable[[Any], None], inner: bool) -> type:
    """Return a compiler that lets a function's code be rewritten before it has types.

    `fail` is told of any error.
    """

    class Rewriting(InnerCompiler if inner else Compiler):  # type: ignore[misc]
        def define_pipelines(self) -> list[Any]:
            self.state.rewrite = rewrite
            passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(_Rewrite, InlineClosureLikes)
            passes.finalize()
            return [passes]

        def compile_extra(self, function: Any) -> Any:
            try:
                return super().compile_extra(function)
            except Exception as error:
                fail(error)
                raise

    return Rewriting


def inner_options(function: Callable[..., Any]) -> dict[str, Any]:
    """Return numba's options for a function that is marked as `compiled` or `called`."""
    inner = {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
    return {**OPTIONS, **inner, **vars(function)["numba_options"]}


@cache
def dispatcher_of(function: Callable[..., Any]) -> Any:
    """Return numba's form of a function that is marked as `compiled`, `called` or `loop`."""
    return jit(inspect.unwrap(function), **inner_options(function))


def _type_of_function(function: FunctionType, context: Any) -> Any:
    known = dispatcher_of(function) if hasattr(function, "numba_options") else function
    return typeof_impl.dispatch(object)(known, context)


typeof_impl.register(FunctionType, _type_of_function)


def compile_for(function: Callable[..., Any], kinds: tuple[Any, ...], **options: Any) -> Any:
    """Compile a function. Python calls the result's `entry_point`."""
    dispatcher = jit(function, **options)
    with uncollected():
        dispatcher.compile(kinds)
    code = dispatcher.overloads[kinds]
    _in_use[code.entry_point] = code, dispatcher
    return code


@cache
def address_of_code(entry_point: Any) -> int:
    """Return where `call_at` finds the function that Python calls through this entry point."""
    code = _in_use[entry_point][0]
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def _call_at(_: Any, address: Any, result: Any, arguments: Any) -> Any:
    """Call compiled code that returns a `result`, such as `np.int64`. Nothing checks the types."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (signature.return_type, tuple(arguments))
        function = builder.inttoptr(values[0], convention.get_function_type(*kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[2])
        status, returned = convention.call_function(builder, function, *kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return returned

    return result.instance_type(address, result, arguments), lower


call_at = intrinsic(_call_at)


def target() -> str:
    """Name all that machine code depends on besides its source: the libraries and the processor."""
    versions = sys.version, numba.__version__, np.__version__
    options = numba.config.BOUNDSCHECK, numba.config.OPT
    return f"{versions} {options} {cpu_target.target_context.codegen().magic_tuple()}"


def dump(code: Any, notes: Any) -> bytes | None:
    """Return compiled code and notes on it as bytes, or None if it must stay in this process.

    It must if it holds an address, or code from a library, whose changes nothing here would see.
    """
    homes = (env.globals["__name__"] for env in code._find_referenced_environments())
    is_foreign = {home.partition(".")[0] for home in homes} - {"numba", *OUR_PACKAGES}
    if is_foreign or code.library.has_dynamic_globals:
        return None
    module = code.library._final_module
    parts = *module.functions, *module.global_variables
    needs = [part.name for part in parts if part.is_declaration and part.name[:5] != "llvm."]
    content: bytes = serialize.dumps((code._reduce(), needs, notes))
    return content


def load(content: bytes) -> tuple[Any, Any]:
    """The reverse of `dump`. It sets up only as much of numba as the code needs.

    All of it would import SciPy and numba's whole library, and take half a second.
    """
    reduced, needs, notes = pickle.loads(content)
    context = cpu_target.target_context
    with global_compiler_lock:
        if any(name.startswith("NRT_") for name in needs):
            rtsys.initialize(context)
        if not all(name.startswith("NRT_") or address_of_symbol(name) for name in needs):
            context.refresh()
        code = CompileResult._rebuild(context, *reduced)
    _in_use[code.entry_point] = (code,)
    return code, notes


def index_definitions(body: Any) -> dict[str, list[Any]]:
    """Note anew, and return, what each variable of a function's intermediate code is set to."""
    definitions: dict[str, list[Any]] = build_definitions(body.blocks)
    body._definitions = definitions
    return definitions


def definition(body: Any, variable: Any) -> Any:
    """Return the one expression that gives a variable its value, or None."""
    return guard(get_definition, body, variable)


def value_of(struct: Any) -> Any:
    """Return the LLVM value of an array or a text whose fields have been set."""
    return struct._getvalue()
