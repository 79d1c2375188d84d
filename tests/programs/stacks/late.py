"""Rank 1 is late in one function, and the other ranks wait at one line."""

from mpi4py import MPI


def rebuild_neighbours():
    total = 0
    for number in range(400_000):
        total += number * number
    return total


def step(world):
    if world.rank == 1:
        rebuild_neighbours()
    world.Barrier()  # barrier


for _ in range(100):
    step(MPI.COMM_WORLD)
