"""Independent tasks, here or on joblib's workers."""

from collections.abc import Callable, Sequence

lazy from joblib import Parallel, delayed, wrap_non_picklable_objects
lazy from joblib.parallel import get_active_backend

from confsets.errors import OptionError
from confsets.toolkit import progress


def run[T, R](work: Callable[[T], R], tasks: Sequence[T], n_jobs: int, label: str) -> list[R]:
    """`[work(task) for task in tasks]`. No task may depend on another, or on where it runs."""
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise OptionError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    if n_jobs == 1:
        return [work(task) for task in progress(tasks, label, slow=True)]
    returns_generator = get_active_backend()[0].supports_return_generator
    if not returns_generator:  # the multiprocessing backend, which also cannot send a lambda
        work = wrap_non_picklable_objects(work, keep_wrapper=False)
    workers = Parallel(n_jobs, return_as="generator" if returns_generator else "list")
    results = workers(delayed(work)(task) for task in tasks)
    return list(progress(results, label, len(tasks), slow=True))
