"""Messages, from descriptors instead of generated code, which is tied to one protobuf release.

They live in a pool of their own, so they cannot clash with a program's own copy of the schemas.
"""

# mypy: disable-error-code="import"

import dataclasses
import functools
import importlib.resources
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

T = TypeVar("T")
Message = Any

_POOL: Any = descriptor_pool.DescriptorPool()
_METHODS: dict[str, Any] = {}


def _load() -> None:
    schema = importlib.resources.files(__package__).joinpath("schema.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(schema).file:
        _POOL.Add(file)
        for service in _POOL.FindFileByName(file.name).services_by_name.values():
            for each in service.methods:
                _METHODS[f"{service.name}/{each.name}"] = each


_load()

_class_of: Callable[[Any], Any] = getattr(message_factory, "GetMessageClass", None) or (
    message_factory.MessageFactory(_POOL).GetPrototype
)


def message_class(name: str) -> Any:
    return _class_of(_POOL.FindMessageTypeByName(name))


class Method:
    """`Method("TopologyService/GetRank")`"""

    def __init__(self, name: str) -> None:
        descriptor = _METHODS[name]
        self.path = f"/{descriptor.containing_service.full_name}/{descriptor.name}"
        self.request = _class_of(descriptor.input_type)
        self.reply = _class_of(descriptor.output_type)

    def bind(self, shape: Any) -> Any:
        """`shape` is a channel's unary_unary, unary_stream or stream_stream."""
        return shape(self.path, self.request.SerializeToString, self.reply.FromString)


def _enum_names(descriptor: Any) -> dict[int, str]:
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    names = {value.number: value.name.removeprefix(prefix).lower() for value in descriptor.values}
    return names | {0: ""}


def _value_reader(hint: Any, field: Any) -> Callable[[Any], Any]:
    if field.enum_type:
        names = _enum_names(field.enum_type)
        return lambda number: names.get(number, str(number))
    if field.message_type:
        return functools.partial(unpack, hint)
    return lambda value: value


def _field_reader(hint: Any, field: Any) -> Callable[[Message], Any]:
    name, inner = field.name, typing.get_args(hint)
    read = _value_reader(inner[0] if inner else hint, field)
    if typing.get_origin(hint) is tuple:
        return lambda message: tuple(map(read, getattr(message, name)))
    if type(None) in inner:
        return lambda message: (
            read(getattr(message, name)) if getattr(message, name).ByteSize() else None
        )
    return lambda message: read(getattr(message, name))


@functools.cache
def _readers(cls: Any, descriptor: Any) -> list[tuple[str, Callable[[Message], Any]]]:
    hints = typing.get_type_hints(cls)
    return [
        (field.name, _field_reader(hints[field.name], descriptor.fields_by_name[field.name]))
        for field in dataclasses.fields(cls)
        if field.name in descriptor.fields_by_name
    ]


def unpack(cls: type[T], message: Message, /, **given: Any) -> T:
    """A dataclass, from the message's fields of the same names and those that are `given`."""
    readers = _readers(typing.cast(Any, cls), message.DESCRIPTOR)
    return cls(**{name: read(message) for name, read in readers if name not in given}, **given)
