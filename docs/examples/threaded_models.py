"""Two networks run in separate threads and feed a third. The gradient is the serial one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import flatrank as fr

LEFT, RIGHT, TOP = fr.MLP([2, 16, 3]), fr.MLP([4, 16, 2], "silu"), fr.MLP([5, 16, 1])


def by_pullbacks(thetas, inputs, target, pool):
    """The mean squared error and its three gradients, chained by hand."""
    (left, left_back), (right, right_back) = pool.map(fr.MLP.vjp, (LEFT, RIGHT), thetas, inputs)
    out, top_back = TOP.vjp(thetas[2], np.hstack([left, right]))
    d_top, d_both = top_back(2 * (out - target) / out.size)
    d_left, d_right = pool.submit(left_back, d_both[:, :3]), pool.submit(right_back, d_both[:, 3:])
    return np.mean((out - target) ** 2), [d_left.result()[0], d_right.result()[0], d_top]


def by_pytorch(thetas, inputs, target, pool):
    """The same, with autograd keeping the books."""
    import torch

    from flatrank.torch import wrap

    thetas = [torch.tensor(theta, requires_grad=True) for theta in thetas]
    both = pool.map(lambda net, *given: wrap(net)(*given), (LEFT, RIGHT), thetas, inputs)
    value = (wrap(TOP)(thetas[2], torch.hstack(list(both))) - torch.tensor(target)).square().mean()
    value.backward()
    return value.item(), [theta.grad.numpy() for theta in thetas]


def make_problem(rows=500):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((rows, net.widths[0])) for net in (LEFT, RIGHT)]
    return [net.init(rng) for net in (LEFT, RIGHT, TOP)], inputs, rng.standard_normal((rows, 1))


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as threads:
        for method in (by_pullbacks, by_pytorch):
            value, gradients = method(*make_problem(), threads)
            print(method.__name__, value, [float(np.linalg.norm(part)) for part in gradients])
