"""Small public helpers that the core and plugins share."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from numbers import Real
from time import monotonic
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
lazy import numba
lazy from threadpoolctl import ThreadpoolController
lazy from tqdm.auto import tqdm

from confsets.errors import OptionError, choice, listed
from confsets.limits import enforce

__all__ = [
    "Array",
    "blocks",
    "choice",
    "compiled",
    "enforce",
    "expit",
    "listed",
    "number",
    "one_thread",
    "progress",
    "read_only",
]

Array = NDArray[Any]
# What numba raises on a full disk, and on a damaged file in its cache.
CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)
SECONDS_BEFORE_BAR = 2  # a judgement: shorter work needs no progress bar


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Compile a loop with numba at its first call, and keep the result on disk.

    Sums may be reordered, but alike on every call. Such a function cannot call another.
    """

    @cache
    def build(on_disk: bool) -> Any:
        options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
        try:
            return numba.njit(cache=on_disk, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache can be written
            return build(False)

    on_disk = True

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal on_disk
        try:
            return cast(T, build(on_disk)(*args, **kwargs))
        except CACHE_FAULTS:  # raised while compiling, so before the loop has run
            on_disk = False
        with suppress(*CACHE_FAULTS):
            build(True).recompile()  # which clears a damaged cache for the next process
        return cast(T, build(False)(*args, **kwargs))

    return call


def read_only(values: Array) -> Array:
    """A contiguous, read-only view. numba compiles a loop again for each layout and write flag."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController()


_LIMITING = threading.Lock()


@contextmanager
def one_thread(small: bool = True) -> Iterator[None]:
    """A context that keeps BLAS to one thread, if the matrices are `small`.

    NumPy and SciPy each bring a pool of threads, and on short calls the two wait on each other.
    """
    with ExitStack() as stack:
        # The limit is process-wide, so only one caller at a time may set it and restore it.
        if small and _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


def progress[T](
    items: Iterable[T], label: str, total: int | None = None, *, slow: bool = False
) -> Iterator[T]:
    """Yield `items`, with a bar after two seconds on a terminal or in a notebook, but not a log.

    The bar shows `label`, and counts up to `total`, by default the number of items. If one item
    may be `slow`, a timer opens the bar without waiting for it to end.
    """
    if total is None and isinstance(items, Sized):
        total = len(items)
    start, done, bars = monotonic(), 0, []

    def open_bar() -> None:
        bars.append(tqdm(None, label, total, initial=done, leave=False, disable=None))

    timer = threading.Timer(SECONDS_BEFORE_BAR, open_bar) if slow else None
    try:
        if timer:
            timer.start()
        for item in items:
            yield item
            done += 1
            if bars:
                bars[0].update(done - bars[0].n)
            elif not slow and done != total and monotonic() - start > SECONDS_BEFORE_BAR:
                open_bar()
    finally:
        if timer:
            timer.cancel()
            timer.join()
        for bar in bars:
            bar.close()


def blocks(count: int, width: int, entries: int = 2**18) -> list[slice]:
    """Cut `count` rows of `width` entries each into slices of about `entries` entries."""
    step = max(1, entries // max(1, width))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def expit(eta: Array) -> Array:
    """The logistic function 1 / (1 + exp(-eta)). On long arrays it is faster than SciPy's."""
    result = np.asarray(np.negative(eta, dtype=float))
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.asarray(np.reciprocal(result, out=result))


def number(
    option: str, value: object, low: float = 0, high: float = np.inf, *, whole: bool = False
) -> float:
    """Return `value` if it is a number strictly between `low` and `high`, and `whole` if asked.

    Otherwise raise an `OptionError` that names `option`.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if low < result < high and (not whole or result.is_integer()):
            return result
    span = f"above {low:g}" if high == np.inf else f"between {low:g} and {high:g}"
    kind = "whole number" if whole else "number"
    raise OptionError(f"{option} must be a {kind} {span}; got {value!r}.")
