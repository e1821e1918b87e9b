"""The first line of a cell: a name, then options."""

from __future__ import annotations

import keyword
import shlex
from collections.abc import Sequence


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise ValueError(f"a quote is left open in: {text}") from None


def is_python_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


class Options:
    """An option's value is the next word, even one that starts with a dash, as a compiler's flag does."""

    def __init__(self, line: str, with_values: Sequence[str], switches: Sequence[str] = ()) -> None:
        self._given: dict[str, list[str]] = {}
        words, names = iter(_words(line)), []
        for word in words:
            option, equals, value = word.partition("=")
            if not word.startswith("-"):
                names.append(word)
            elif word in switches:
                self._given[word] = [""]
            elif option not in with_values:
                raise ValueError(f"unknown option {word}: use {', '.join([*with_values, *switches])}")
            elif not equals and (value := next(words, "--")) in ("--", *with_values, *switches):
                raise ValueError(f"{option} needs a value")
            else:
                self._given.setdefault(option, []).append(value)
        if len(names) > 1 or not all(map(is_python_name, names)):
            raise ValueError(f"the first line needs one Python name for the result, not {' '.join(names)!r}")
        self.name = names[0] if names else None

    def required_name(self, example: str) -> str:
        if self.name is None:
            raise ValueError(f"the first line needs one Python name for the result, as in {example}")
        return self.name

    def last(self, option: str) -> str | None:
        return self._given[option][-1] if option in self._given else None

    def words(self, option: str) -> list[str]:
        """Those of all its values."""
        return [word for value in self._given.get(option, ()) for word in _words(value)]
