"""A healthy pool of workers, whose master sleeps between its polls."""

import time

from mpi4py.futures import MPIPoolExecutor


def task(number):
    start = time.thread_time()
    while time.thread_time() - start < 0.03:
        sum(range(1000))
    return number


if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        print(sum(pool.map(task, range(100))))
