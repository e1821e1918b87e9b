"""kjit.tune: searches macros, template arguments and launch sizes for the fastest kernel that is right."""

from __future__ import annotations

import contextlib
import ctypes
import numbers
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any

from kjit._arrays import is_a
from kjit._display import Progress, duration, html_table, text_table
from kjit._errors import CompileError, Error
from kjit._module import Kernel, as_list, build
from kjit._paths import package_dirs
from kjit._runner import Runner
from kjit._structs import members_of
from kjit._tune.referee import Referee
from kjit._tune.space import Config, Trial, fastest_first, plan_trials
from kjit._tune.winners import Winner, Winners, ask_daemon

if TYPE_CHECKING:
    from kjit._module import Folders, Source, Words

_MOST_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Tuned:
    """The winner. Calling it launches its kernel with its grid, block and shared memory."""

    kernel: Kernel
    config: Config
    seconds: float
    cache_hit: bool
    trials: list[Trial]  # the winner first; no other when it was stored

    def __call__(self, *args: Any) -> None:
        self.kernel[self.trials[0].launch](*args)

    def _rows(self) -> list[list[str]]:
        right = [trial for trial in self.trials if not trial.problem]
        dropped = [trial for trial in self.trials if trial.problem]
        rows = [[*self.config, "time (stored)" if self.cache_hit else "time"]]
        for trials, kind in ((right, "slower"), (dropped, "dropped")):
            for trial in trials[:_MOST_SHOWN]:
                outcome = f"dropped: {trial.problem}" if trial.problem else duration(trial.seconds or 0)
                rows.append([*map(str, trial.config.values()), outcome.partition("\n")[0]])
            if len(trials) > _MOST_SHOWN:
                rows.append([*["..."] * len(self.config), f"{len(trials) - _MOST_SHOWN} more, {kind}"])
        return rows

    def __repr__(self) -> str:
        return text_table(self._rows())

    def _repr_html_(self) -> str:
        return html_table(self._rows())


def _problem_key(value: Any) -> Any:
    """What speed depends on, as a rule: numbers, and arrays' shapes and element types."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if is_a(value, "numpy", "generic"):
        return _problem_key(value.item())
    if isinstance(value, (float, complex)):
        return value
    if isinstance(value, ctypes._SimpleCData):
        return value.value
    if hasattr(value, "shape"):
        return [tuple(value.shape), str(getattr(value, "dtype", "")).removeprefix("torch.")]
    if isinstance(value, (Mapping, tuple, list)) or is_dataclass(value):
        return [_problem_key(member) for member in members_of(value)]
    if isinstance(value, ctypes.Structure):
        return [_problem_key(getattr(value, name)) for name, kind, *_ in value._fields_ if kind is not ctypes.c_void_p]
    return len(value) if hasattr(value, "__len__") else None


def _compile_all(trials: list[Trial], load: Callable[[Runner | None, Trial], Kernel], bar: Progress) -> Kernel:
    """Drops those that don't compile, and gives one that does. A thread only waits: the daemon's workers compile."""
    # Values are listed in rising order as a rule, and the largest compile longest, so those start first.
    distinct = {(trial.kernel, trial.macros): trial for trial in reversed(trials)}
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1)
    try:
        jobs = {recipe: pool.submit(load, None, trial) for recipe, trial in distinct.items()}
        for job in bar.over(as_completed(jobs.values()), len(jobs), "compiling"):
            if not isinstance(job.exception(), CompileError):
                job.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    errors = [jobs[trial.kernel, trial.macros].exception() for trial in trials]
    for trial, error in zip(trials, errors, strict=True):
        trial.problem = str(error) if error else None
    if all(errors) and isinstance(errors[0], CompileError):
        raise CompileError(f"no candidate compiles; with {trials[0]}:\n{errors[0]}", errors[0].log)
    return next(job.result() for job in jobs.values() if not job.exception())


def tune(
    source: Source,
    kernel: str,
    space: Mapping[str, Iterable[Any]],
    args: Sequence[Any],
    *,
    grid: Any = None,
    block: Any = None,
    shared: Any = None,
    where: Callable[[Config], bool] | None = None,
    expected: Mapping[str | int, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    key: Any = None,
    flags: Words = (),
    include_dirs: Folders = (),
    target: str | None = None,
    timeout: float = 20,
    progress: bool | None = None,
    refresh: bool = False,
) -> Tuned:
    """Tries every combination in `space` on copies of `args`, and stores the winner for later processes.

    A name in the space is a template argument if `kernel` has it in braces, as in "scale<{T}>"; "grid", "block" and
    "shared" are launch settings; any other is a macro. `grid`, `block` and `shared` may be functions of the
    configuration. `expected` maps outputs' names to their right values. See docs/tuning.md.
    """
    start, args, flags, include_dirs = time.perf_counter(), tuple(args), as_list(flags), as_list(include_dirs)
    trials = plan_trials(kernel, space, {"grid": grid, "block": block, "shared": shared}, where)
    device = ask_daemon("device", target=target, package_dirs=package_dirs())

    def load(runner: Runner | None, trial: Trial) -> Kernel:
        instances, all_flags = [trial.kernel] if "<" in trial.kernel else [], [*flags, *trial.macros]
        handle = runner._handle if runner else None
        return build(handle, source, instances, all_flags, include_dirs, device["target"], None)[trial.kernel]

    problem = [_problem_key(args), [trial.launch for trial in trials]] if key is None else key
    search = [list(map(str, trials)), (expected is None, rtol, atol), problem]
    winners = Winners(source, device, kernel, flags, include_dirs, search)
    for stored in () if refresh else winners.stored():
        for trial in (trial for trial in trials if str(trial) == stored.config):
            with contextlib.suppress(CompileError):
                if (found := load(None, trial))._handle.key == stored.module:
                    winners.keep(stored)
                    trial.seconds = stored.seconds
                    return Tuned(found, trial.config, stored.seconds, True, [trial])

    bar = Progress(progress)
    with ThreadPoolExecutor(1) as opener:  # the runner opens its device while the candidates compile
        runner = opener.submit(Runner, device["target"])
        sample = _compile_all(trials, load, bar)
    with contextlib.closing(Referee(runner.result(), load, args, (rtol, atol), timeout)) as referee:
        referee.prepare(sample, expected)
        for trial in bar.over(trials, len(trials), "measuring"):
            if not trial.problem:
                referee.try_out(trial)
        winner = referee.pick_winner()
    dropped = sum(bool(trial.problem) for trial in trials)
    bar.finish(f"tried {len(trials)} candidates in {duration(time.perf_counter() - start)}, and dropped {dropped}")
    if winner is None or winner.seconds is None:
        raise Error(f"no candidate of {kernel} works; with {trials[0]}: {trials[0].problem}")
    found = load(None, winner)
    winners.keep(Winner(str(winner), winner.seconds, found._handle.key), is_new=True)
    others = fastest_first(trial for trial in trials if trial is not winner)
    return Tuned(found, winner.config, winner.seconds, False, [winner, *others])
