"""The base class of the messages and of their parts."""

from dataclasses import dataclass, field
from typing import dataclass_transform


@dataclass_transform(field_specifiers=(field,))
class Struct:
    """Makes each subclass a dataclass.

    `@dataclass` compiles three methods for each class, and for a hundred classes that is a quarter of a pod's imports.
    Here only `__init__` is compiled.
    """

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would take the time to write one.
        dataclass(cls, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
