"""The base of immutable declarations."""

from typing import Any, NoReturn


class Value:
    """An object that cannot be changed, and that compares and hashes by what it declares."""

    def _key(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable: declare a new one to change {name}.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable.")

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self._key())
