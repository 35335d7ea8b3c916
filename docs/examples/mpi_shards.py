"""Rows spread over MPI ranks. Run it as: mpiexec -n 2 python mpi_shards.py"""

import numpy as np
from mpi4py import MPI

import flatrank as fr

comm = MPI.COMM_WORLD
shard = np.random.default_rng(comm.rank).gamma(4, 0.5, 3000 + 1000 * comm.rank)

net = fr.MLP([1, 10, 1])
objective = fr.Objective(net, shard, rng=0, threads=1, comm=comm)
theta = net.init(rng=0)  # the same on every rank
error = fr.check_gradient(objective, theta)
result = fr.minimize(objective, theta)
if comm.rank == 0:
    print(f"the gradient is off by {error:.0e}")
    print(f"loss: from {result.history[0]:.2g} to {result.fun:.2g}")
