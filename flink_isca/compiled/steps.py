"""Functions that only kernels call.

With `numba.njit`, each function is optimised and turned into machine code together with all that
it calls, so a deep chain of small functions takes minutes to compile. A step is only translated.
The kernel that calls it optimises everything, once.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, compiler, registry
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])


class _Translation(codegen.JITCodeLibrary):
    def add_ir_module(self, module: ir.Module) -> None:
        """Most loops take only a few turns, so unrolling them costs more than it saves."""
        keep_rolled = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        loop = ir.MDValue(module, (), name=str(len(module.metadata)))
        loop.operands = loop, keep_rolled
        for function in module.functions:
            for block in function.blocks:
                if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                    block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def step(function: F, inline: bool = False) -> F:
    """Let kernels call this function, with positional arguments. It may not allocate."""

    @functools.cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        cpu = registry.cpu_target
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
        library = _Translation(cpu.target_context.codegen(), function.__name__)
        return compiler.compile_extra(
            cpu.typing_context, cpu.target_context, function, arguments, None, flags, {}, library
        )

    class Call(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return translate(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translate(signature.args)
        context.add_linking_libs([result.library])
        return _call(context, builder, result.fndesc, signature, values)

    return function


def _call(context: Any, builder: Any, description: Any, signature: Any, values: Any) -> Any:
    """As numba's own, which clears two slots on entry to the caller, even for a rare call."""
    callee = context.declare_function(builder.module, description)
    with builder.goto_entry_block():
        result, error = (builder.alloca(slot.type.pointee) for slot in callee.args[:2])
    arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
    code = builder.call(callee, [result, error, *arguments])
    status = context.call_conv._get_return_status(builder, code, builder.load(error))
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return context.get_returned_value(builder, signature.return_type, builder.load(result))


def inlined(function: F) -> F:
    """A step so short, or so hot, that a call would cost too much."""
    return step(function, inline=True)
