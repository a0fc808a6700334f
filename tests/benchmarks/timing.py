"""The best of a few runs."""

import time


def seconds(work, warm_up=True):
    if warm_up:
        work()
    times = []
    while len(times) < 7 and sum(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
