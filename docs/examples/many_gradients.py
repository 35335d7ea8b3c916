"""Many gradients at once, from a pool of threads or of processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

import flatrank as fr


def main():
    net, y = fr.MLP([1, 10, 1]), np.random.default_rng(0).standard_normal(5000)
    objective = fr.Objective(net, y, rng=0, threads=1)  # the pool supplies the parallelism
    thetas = [net.init(seed) for seed in range(8)]
    serial = [objective(theta)[1] for theta in thetas]
    print(f"the gradient is off by {fr.check_gradient(objective, thetas[0]):.0e}")

    pools = {"threads": ThreadPoolExecutor(2)}
    for method in multiprocessing.get_all_start_methods():
        pools[method] = ProcessPoolExecutor(2, multiprocessing.get_context(method))
    for name, pool in pools.items():
        with pool:
            gradients = [gradient for _, gradient in pool.map(objective, thetas)]
        print(f"{name}: the same bits as in series: {np.array_equal(gradients, serial)}")


if __name__ == "__main__":
    main()
