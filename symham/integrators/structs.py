"""Records that compiled code reaches through one pointer, with methods that it calls by their addresses.

Numba passes a named tuple field by field, and compiles a function again for each caller that names it. Either
would double the time that the integrator takes to compile.
"""

from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, ConcreteTemplate, infer_getattr, signature
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from symham.runtime.pointers import POINTER

# A field is a number, a `Callable`, a pointer to floats, or a vector that lies in the record's own memory.
Pointer = Annotated[Any, "pointer"]
Vector = Annotated[Any, "vector"]  # Its word is its distance from the record, which can thus be copied.

_TYPES: dict[Any, Any] = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}
_TYPES |= {Pointer: POINTER, Vector: POINTER}


class StructType(types.Type):
    """A pointer to a word for each field of a class."""

    def __init__(self, declaration: type) -> None:
        self.declaration, self.places = (
            declaration,
            {name: k for k, name in enumerate(declaration.__annotations__)},
        )
        super().__init__(declaration.__name__)

    def method(self, name: str) -> Any:
        """The signature of the function that a field holds, with the record first. None for other fields."""
        if get_origin(kind := self.declaration.__annotations__.get(name)) is not Callable:
            return None
        arguments, result = get_args(kind)
        return signature(_TYPES[result], self, *(_TYPES[argument] for argument in arguments))


class MethodType(types.BoundFunction):
    """It is true once its function is there."""


def struct_type(declaration: type) -> StructType:
    """Let compiled code use the fields that a class declares."""
    struct, kinds = StructType(declaration), declaration.__annotations__

    def word(context: Any, builder: Any, record: Any, name: str, kind: Any = types.int64) -> Any:
        builder.function.attributes.add("optsize")  # To vectorise its short loops would take LLVM seconds.
        start = builder.gep(record, [cgutils.intp_t(struct.places[name])], inbounds=True)
        return builder.bitcast(start, context.get_value_type(kind).as_pointer())

    def read(context: Any, builder: Any, _: Any, record: Any, name: str) -> Any:
        if kinds[name] == Vector:
            return builder.gep(record, [builder.load(word(context, builder, record, name))], inbounds=True)
        return builder.load(word(context, builder, record, name, _TYPES[kinds[name]]))

    def write(context: Any, builder: Any, typed: Any, arguments: Any, name: str) -> None:
        builder.store(arguments[1], word(context, builder, arguments[0], name, _TYPES[kinds[name]]))

    def is_there(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        target = builder.load(word(context, builder, arguments[0], typed.args[0].typing_key[1]))
        return builder.icmp_unsigned("!=", target, target.type(0))

    def bound(name: str, own: Any) -> MethodType:
        def emit(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
            kind = context.call_conv.get_function_type(own.return_type, own.args)
            callee = builder.inttoptr(
                builder.load(word(context, builder, arguments[0], name)), kind.as_pointer()
            )
            return context.call_conv.call_function(builder, callee, own.return_type, own.args, arguments)[1]

        lower_builtin((struct, name), *own.args)(emit)
        members = {"key": (struct, name), "cases": [signature(own.return_type, *own.args[1:], recvr=struct)]}
        return MethodType(type(name, (ConcreteTemplate,), members), struct)

    fields = {
        name: bound(name, own) if (own := struct.method(name)) else _TYPES[kinds[name]] for name in kinds
    }
    pointer = ir.DoubleType().as_pointer()
    for kind in (StructType, MethodType):
        register_model(kind)(lambda manager, kind: models.PrimitiveModel(manager, kind, pointer))
    members = {"key": StructType, "generic_resolve": lambda self, _, name: fields.get(name)}
    infer_getattr(type("Fields", (AttributeTemplate,), members))
    lower_getattr_generic(StructType)(read)
    lower_setattr_generic(StructType)(write)
    type_callable(bool)(lambda context: lambda x: types.boolean if isinstance(x, MethodType) else None)
    lower_builtin(bool, MethodType)(is_there)
    return struct
