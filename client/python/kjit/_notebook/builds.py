"""What a notebook shows of an extension's build: a bar while it runs, and then its timeline."""

from __future__ import annotations

import os
import sys
import threading
import zlib
from html import escape
from typing import Any

_WIDTH, _LABEL_WIDTH, _LANE_HEIGHT, _CHARACTER_WIDTH = 900, 160, 18, 7
_bars = threading.local()


def _display() -> Any:
    """IPython's `display` in a notebook's kernel, and None anywhere else."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython and hasattr(ipython.get_ipython(), "kernel")
    return ipython.display.display if ipython and in_notebook else None


def show_progress(line: str | None) -> bool:
    """libkjit's hook. None takes the bar away."""
    if not (display := _display()):
        return False
    bar = getattr(_bars, "bar", None)
    if bar:
        bar.update({"text/plain": line or ""}, raw=True)
    elif line:
        bar = display({"text/plain": line}, raw=True, display_id=True)
    _bars.bar = bar if line else None
    return True


def _box(span: dict[str, Any], top: int, scale: float) -> str:
    stage, left = span["stage"], _LABEL_WIDTH + span["start"] * scale
    width, top = max((span["end"] - span["start"]) * scale, 1), top + span["lane"] * _LANE_HEIGHT
    label = {"wait": "waiting", "setup": "set-up"}.get(span["kind"], stage)
    colour = (
        "rgba(128,128,128,.2)" if span["kind"] == "wait" else f"hsla({zlib.crc32(label.encode()) % 360},70%,50%,.5)"
    )
    tip = (
        f"{stage}, {span['end'] - span['start']:.2f} s ({span['processor_seconds']:.2f} s of processor) {span['step']}"
    )
    box = (
        f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="{_LANE_HEIGHT - 2}" fill="{colour}">'
        f"<title>{escape(tip)}</title></rect>"
    )
    fits = width > len(label) * _CHARACTER_WIDTH
    return box + (
        f'<text x="{left + 2:.1f}" y="{top + 12}" pointer-events="none">{escape(label)}</text>' if fits else ""
    )


def timeline(explanation: dict[str, Any]) -> str:
    """As SVG, with a row for each file and one for the rest."""
    scale, top, parts = (_WIDTH - _LABEL_WIDTH) / explanation["seconds"], 0, []
    labels = {place: os.path.basename(file["path"]) for place, file in enumerate(explanation["files"])}
    for place, label in [*labels.items(), (None, "(other)")]:
        spans = [span for span in explanation["spans"] if span["file"] == place]
        shown = label[: _LABEL_WIDTH // _CHARACTER_WIDTH]
        parts += [f'<text y="{top + 12}">{escape(shown)}</text>', *(_box(span, top, scale) for span in spans)]
        top += (max((span["lane"] for span in spans), default=0) + 1) * _LANE_HEIGHT + 4
    parts.append(f'<text x="{_LABEL_WIDTH}" y="{top + 12}">0 s</text>')
    parts.append(f'<text x="{_WIDTH}" y="{top + 12}" text-anchor="end">{explanation["seconds"]:.2f} s</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top + _LANE_HEIGHT}" width="{_WIDTH}" '
        f'style="max-width:100%" font-family="monospace" font-size="11" fill="currentColor">{"".join(parts)}</svg>'
    )


def draw_timeline(explanation: dict[str, Any]) -> None:
    """Does nothing outside a notebook."""
    if display := _display():
        display({"text/html": timeline(explanation), "text/plain": f"the timeline of {explanation['name']}"}, raw=True)
