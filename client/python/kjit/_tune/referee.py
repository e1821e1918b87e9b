"""Checks and times candidates in a runner, on copies of the caller's arrays."""

from __future__ import annotations

import functools
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kjit import _native
from kjit._clocks import Call, batch_size, time_in_runner
from kjit._compare import Snapshot, difference, snapshot
from kjit._copies import is_array, to_host, with_views_joined
from kjit._errors import Error
from kjit._module import Kernel
from kjit._runner import Buffer, Runner
from kjit._tune.space import Trial, fastest_first

Outputs = dict[int, Snapshot]  # by the argument's position

_FINALISTS, _FINAL_ROUNDS = 4, 5
_MOST_ANSWERS = 8  # different ones, past which a search with no expected one ends
_MOST_NAMED = 3  # of the candidates that gave one answer


class Referee:
    """Sorts candidates into groups by their answers. The expected answer is right; with none, all must agree."""

    def __init__(
        self,
        runner: Runner,
        load: Callable[[Runner, Trial], Kernel],
        args: Sequence[Any],
        tolerances: tuple[float | None, float | None],
        timeout: float,
    ) -> None:
        self._runner, self._load, self._args = runner, load, args
        self._tolerances, self._timeout = tolerances, timeout
        self._initial: dict[int, Any] = {}  # an array's id -> its contents on the host
        self._buffers: dict[int, Buffer] = {}
        self._written: list[int] = []  # positions of the arrays that a kernel may write
        self._groups: list[tuple[Outputs, list[Trial]]] = []
        self._latest: tuple[Outputs, list[Trial] | None] = {}, None
        self._has_expected = self._has_ended = False

    def close(self) -> None:
        self._runner.close()

    def prepare(self, kernel: Kernel, expected: Mapping[str | int, Any] | None) -> None:
        parameters, self._args = kernel._parameters, with_views_joined(kernel, self._args)
        for position, (value, (_, _, kind, _, _, is_const)) in enumerate(zip(self._args, parameters, strict=False)):
            if kind == "pointer" and is_array(value):
                self._initial[id(value)] = to_host(value)
                self._written += [] if is_const else [position]
        if expected is None:
            return
        positions: dict[str | int, int] = {parameters[position][0]: position for position in self._written}
        names = ", ".join(map(str, positions)) or "it has none"
        positions |= {position: position for position in self._written}
        if not isinstance(expected, Mapping) or not expected or expected.keys() - positions.keys():
            raise ValueError(f"`expected` is a dictionary from names of the kernel's outputs ({names}) to arrays")
        answer = {positions[name]: snapshot(array) for name, array in expected.items()}
        for position, wanted in answer.items():
            start = self._initial[id(self._args[position])]
            if not difference(snapshot(start), wanted, *self._tolerances):  # a kernel that did nothing would pass
                self._initial[id(self._args[position])] = start * 0
        self._groups, self._has_expected = [(answer, [])], True

    def _guarded(self, trial: Trial, work: Callable[[Trial, Call], None]) -> None:
        """Drops the candidate if it is refused, crashes or hangs. The next one then gets a runner that works."""
        if self._has_ended:
            self._runner, self._buffers, self._has_ended = Runner(self._runner.target), {}, False
        self._buffers = self._buffers or {key: self._runner.upload(host) for key, host in self._initial.items()}
        deadline, watchdog = time.monotonic() + self._timeout, threading.Timer(self._timeout, self._runner.close)
        watchdog.start()
        try:
            arguments = tuple(self._buffers.get(id(value), value) for value in self._args)
            launch = self._load(self._runner, trial)[trial.launch]
            work(trial, functools.partial(_native.call_untraced, launch, arguments, {}))  # PyTorch may be tracing
        except Error as error:
            hung = time.monotonic() >= deadline
            trial.seconds, trial.problem = None, f"it ran for more than {self._timeout:g} s" if hung else str(error)
        finally:
            watchdog.cancel()
        try:
            self._runner.synchronize()
        except Error:
            self._has_ended = True

    def _run(self, launch: Call, reset: Iterable[int]) -> tuple[float, Outputs]:
        for key in reset:
            self._buffers[key].write(self._initial[key])
        seconds = time_in_runner(self._runner, launch, 1)
        positions = self._groups[0][0] if self._has_expected else self._written
        return seconds, {position: snapshot(self._buffers[id(self._args[position])].read()) for position in positions}

    def _differs(self, outputs: Outputs, answer: Outputs) -> str | None:
        found = (difference(outputs[position], wanted, *self._tolerances) for position, wanted in answer.items())
        return next(filter(None, found), None)

    def _group_of(self, outputs: Outputs) -> list[Trial] | None:
        """Candidates often agree to the bit, which is much quicker to see."""
        earlier, group = self._latest
        if group is None or any((outputs[at].values != seen.values).any() for at, seen in earlier.items()):
            group = next((group for answer, group in self._groups if not self._differs(outputs, answer)), None)
            self._latest = outputs, group
        return group

    def _check_and_time(self, trial: Trial, launch: Call) -> None:
        seconds, outputs = self._run(launch, {id(self._args[position]) for position in self._written})
        group = self._group_of(outputs)
        if group is None and self._groups:  # an earlier candidate may have overwritten the inputs
            seconds, outputs = self._run(launch, self._initial)
            group = self._group_of(outputs)
        if group is None and self._has_expected:
            trial.problem = f"wrong result: {self._differs(outputs, self._groups[0][0])}"
            return
        if group is None:
            self._groups.append((outputs, group := []))
        group.append(trial)
        trial.seconds = min(seconds, time_in_runner(self._runner, launch, batch_size(seconds)))

    def _time_again(self, trial: Trial, launch: Call) -> None:
        count = batch_size(trial.seconds or 0)
        trial.seconds = statistics.median(time_in_runner(self._runner, launch, count) for _ in range(_FINAL_ROUNDS))

    def _disagreement(self) -> Error:
        lines = ["the candidates disagree, so none is chosen. Pass `expected`, or wider `rtol` and `atol`."]
        groups = sorted(self._groups, key=lambda group: -len(group[1]))
        for answer, trials in groups:
            names = ", ".join(map(str, trials[:_MOST_NAMED]))
            names += f" and {len(trials) - _MOST_NAMED} more" if len(trials) > _MOST_NAMED else ""
            how = self._differs(answer, groups[0][0]) or self._differs(groups[0][0], answer)
            lines.append(f"  {names}: {how or 'one answer, with which the others are compared'}")
        return Error("\n".join(lines))

    def try_out(self, trial: Trial) -> None:
        self._guarded(trial, self._check_and_time)
        if len(self._groups) == _MOST_ANSWERS:
            raise self._disagreement()

    def pick_winner(self) -> Trial | None:
        """The fastest few are timed again, at more length."""
        if len(self._groups) > 1:
            raise self._disagreement()
        right = self._groups[0][1] if self._groups else []
        self._buffers = {}  # so the finalists get clean inputs
        finalists: list[Trial] = []
        for trial in fastest_first(right):
            if len(finalists) < _FINALISTS and not trial.problem:
                self._guarded(trial, self._time_again)
                finalists += [] if trial.problem else [trial]
        return fastest_first(finalists)[0] if finalists else None
