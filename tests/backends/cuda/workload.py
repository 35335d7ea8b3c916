"""Launches every kernel, on ragged sizes that take several blocks, for the sanitizers.

On a GPU: compute-sanitizer --tool memcheck python tests/backends/cuda/workload.py
"""

from unittest import mock

import numpy as np

import flatrank as fr
from flatrank._backends.cuda import table

CUDA = {"backend": "cuda"}
# A thread a row; a warp a tile, with thin ends and without; a team of warps; a layer at a time
NETWORKS = [[1, 5, 2], [2, 9, 17, 1], [3, 10, 3], [3, 44, 35, 2], [3, 150, 20, 2]]


def run_networks(dtype, activation, networks):
    rng = np.random.default_rng(0)
    for widths in networks:
        net = fr.MLP(widths, activation, dtype=dtype)
        rows = 2101 if net.n_params < 30 else 421
        out, pullback = net.vjp(net.init(0), rng.standard_normal((rows, widths[0])), **CUDA)
        pullback(out)


def run_losses(dtype):
    rng = np.random.default_rng(0)
    y = rng.standard_normal((261, 2)).astype(dtype)
    loss = fr.Sliced(fr.BumpLoss() + fr.RankLoss() + fr.EnergyScore(), 2) + fr.EnergyScore()
    weighted = {"weights": rng.random(261), **CUDA}
    for draws, options in ((3, CUDA), (33, weighted)):
        loss.value_and_grad(rng.standard_normal((261, draws, 2)).astype(dtype), y, 0, **options)
    net = fr.MLP([2, 2], dtype=dtype)
    pooled = fr.Sliced(fr.PooledRankLoss(130) + fr.PooledRankLoss(3, dual=True), 2)
    fr.Objective(net, y, pooled, 141, rng=0, **weighted)(net.init(0))
    fr.RankMoments().value_and_grad(y[:141] + 1, y, **weighted)
    fr.Objective(net, y, None, 3, x=y[:, 0], rng=0, **weighted)(net.init(0))
    fr.soft_rank(y[:9], rng.standard_normal(17_000), 0.1, **CUDA)  # carries in several passes


def run_training(dtype):
    y = np.random.default_rng(0).standard_normal((70, 2))
    for widths in ([2, 2], [2, 500, 2]):  # Adam in one block, and in several
        net = fr.MLP(widths, dtype=dtype)
        objective = fr.Objective(net, y, fr.EnergyScore(), 3, rng=0, **CUDA)
        fr.minimize(objective, net.init(0), steps=3, progress=False)
        for _ in range(3 if len(widths) == 2 else 0):  # the third call is a graph
            objective(net.init(0))


def run_table(dtype):
    rng, net = np.random.default_rng(0), fr.MLP([1, 35, 2], "relu", dtype=dtype)
    y, noise = rng.standard_normal((201, 2)), rng.standard_cauchy((201, 3, 1))
    with mock.patch.object(table, "LEAST_WORK", 0):
        fr.Objective(net, y, fr.EnergyScore(), 3, noise=noise, **CUDA)(net.init(0))


def run_qrnns():
    x = np.random.default_rng(0).standard_normal((131, 60))
    fr.fit(x[:, 0].round(), x, 0, steps=1, progress=False, **CUDA).sample(1, x, **CUDA)
    fr.fit(
        np.array([f"k{row % 40}" for row in range(131)]),
        x[:, :2],
        0,
        steps=1,
        progress=False,
        **CUDA,
    )


def run():
    run_networks("float32", "silu", NETWORKS)
    run_networks("float64", "tanh", [[2, 9, 17, 1], [3, 30, 21, 2]])
    run_losses("float32")
    run_training("float32")
    run_table("float32")
    run_qrnns()


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # its pool would hide stray and unwritten memory
    run()
