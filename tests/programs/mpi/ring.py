"""Passes an object and a buffer round the ranks."""

from mpi4py import MPI

world = MPI.COMM_WORLD
right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
assert world.sendrecv({"from": world.rank}, right, 1, source=left) == {"from": left}
world.Sendrecv(bytearray(40), right, 2, bytearray(64), left, 2)
world.Barrier()
