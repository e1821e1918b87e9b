"""What the compiler made of an extension's kernels."""

from __future__ import annotations

from dataclasses import dataclass, field

from kjit._module import Listing
from kjit.cpp_extension._daemon import Json, ask


@dataclass(frozen=True)
class BuiltKernel:
    """One kernel, or one instance of a template, for one architecture. The figures are those of `ptxas -v`.

    `spill_bytes` counts the stores. `shared_bytes` leaves out what a launch adds.
    """

    name: str
    target: str
    registers: int
    spill_bytes: int
    shared_bytes: int
    symbol: str = field(repr=False)
    _place: Json = field(repr=False, compare=False)

    @property
    def ptx(self) -> str:
        return self._code(sass=False)

    @property
    def sass(self) -> str:
        return self._code(sass=True)

    def _code(self, sass: bool) -> str:
        return Listing(ask("kernel_code", {"place": self._place, "symbol": self.symbol, "sass": sass})["text"])


def list_kernels(origin: Json) -> tuple[BuiltKernel, ...]:
    kernels = (
        BuiltKernel(
            name=given["name"],
            target=given["target"],
            registers=given["resources"]["registers"],
            spill_bytes=given["resources"]["spill_store_bytes"],
            shared_bytes=given["resources"]["shared_bytes"],
            symbol=given["symbol"],
            _place=given["place"],
        )
        for given in ask("kernels", {**origin["fields"], "entry": origin["entry"]})["kernels"]
    )
    return tuple(sorted(kernels, key=lambda kernel: (kernel.name, kernel.target, kernel.symbol)))
