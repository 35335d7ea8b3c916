"""A training loop of your own: one pass for loss and gradient, a log, and early stopping.

The data are float64 and the network float32. Each batch is converted once, on its way in.
"""

import numpy as np

import flatrank as fr

NET, DRAWS, LOSS = fr.MLP([2, 32, 32, 1], "silu", dtype="float32"), 4, fr.EnergyScore()


def loss_and_gradient(theta, x, y, rng):
    inputs = np.column_stack([np.repeat(x, DRAWS), rng.standard_normal(len(x) * DRAWS)])
    out, pullback = NET.vjp(theta, inputs)
    value, d_samples = LOSS.value_and_grad(out.reshape(len(x), DRAWS), y)
    return value, pullback(d_samples.reshape(out.shape))[0]


def main(log=print):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2500)
    y = np.sin(2 * x) + 0.2 * rng.standard_normal(2500)
    validation = fr.Objective(NET, y[2000:], LOSS, DRAWS, x=x[2000:], rng=rng)

    theta, velocity = NET.init(rng), 0
    best_score, best_theta, best_epoch = np.inf, theta, 0
    for epoch in range(500):
        for batch, rows in enumerate(np.split(rng.permutation(2000), 20)):
            value, gradient = loss_and_gradient(theta, x[rows], y[rows], rng)
            velocity = 0.9 * velocity - 0.02 * gradient
            theta = theta + velocity
            log(f"epoch {epoch} batch {batch}: loss {value:.4f}")
        if (score := validation.value(theta)) < best_score:
            best_score, best_theta, best_epoch = score, theta, epoch
        elif epoch >= best_epoch + 10:
            break
    log(f"stopped after epoch {epoch}; the best validation loss was {best_score:.4f}")
    return best_theta, best_score, epoch


if __name__ == "__main__":
    main()
