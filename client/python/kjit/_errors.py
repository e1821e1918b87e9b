"""kjit's exceptions. Wrong arguments raise TypeError and OverflowError instead."""

from __future__ import annotations


class Diagnostic:
    """One message of a compiler. `line` and `column` count from 1, and are 0 if unknown; `hint` may be empty.

    It is no dataclass, as importing that module takes longer than importing kjit.
    """

    def __init__(self, file: str, line: int, column: int, severity: str, message: str, hint: str = "") -> None:
        self.file, self.line, self.column = file, line, column
        self.severity, self.message, self.hint = severity, message, hint

    @classmethod
    def _from_reply(cls, given: dict[str, str | int | None]) -> Diagnostic:
        absent = {"file": "", "line": 0, "column": 0, "severity": "error", "message": "", "hint": ""}
        return cls(*(given.get(name) or default for name, default in absent.items()))  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagnostic) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"Diagnostic({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return ": ".join(filter(None, (place, self.severity, self.message))) + (f" ({self.hint})" if self.hint else "")


class Error(RuntimeError):
    """Any failure of kjit."""

    __module__ = "kjit"


class CompileError(Error):
    """The source or its flags were refused. `log` holds the compiler's whole output, and `diagnostics` its gist."""

    __module__ = "kjit"

    def __init__(self, message: str, log: str = "", diagnostics: list[Diagnostic] | str = "[]") -> None:
        """libkjit gives the diagnostics as JSON."""
        import json

        super().__init__(message)
        self.log = log
        if isinstance(diagnostics, str):
            diagnostics = [Diagnostic._from_reply(given) for given in json.loads(diagnostics)]
        self.diagnostics = diagnostics


class BuildTimeoutError(Error, TimeoutError):
    """A build was cancelled at its `timeout`."""


class LaunchError(Error):
    """The device refused a kernel, or the kernel faulted."""

    __module__ = "kjit"


class NotFoundError(Error, KeyError):
    """No kernel or variable has that name."""

    __str__ = BaseException.__str__  # KeyError would quote the message
