"""A loss of your own, on ragged groups.

The network is run on 100 rows for each experiment. Experiment i predicts
sum(outputs) * cos(angles_i), each at its own number of angles, and the loss is the mean squared
error over all of them.
"""

import numpy as np
import scipy.optimize

import flatrank as fr

ROWS = 100
NET = fr.MLP([4, 16, 16, 16, 3], "leaky_relu", output_activation="relu", dtype="float32")


def make_experiments(count, rng):
    """The inputs, and for each measurement its experiment, its angle's cosine and its value."""
    settings = rng.uniform(0.5, 1.5, (count, 1, 4))
    inputs = settings + 0.1 * rng.standard_normal((count, ROWS, 4))
    owners = np.repeat(np.arange(count), rng.integers(3, 12, count))
    cosines = np.cos(rng.uniform(0, np.pi, len(owners)))
    return inputs.reshape(-1, 4), owners, cosines, 50 * settings.sum(axis=(1, 2))[owners] * cosines


def make_loss(owners, cosines, measured):
    def loss(outputs):
        totals = outputs.reshape(-1, ROWS * 3).sum(axis=1)
        errors = totals[owners] * cosines - measured
        d_totals = np.bincount(owners, 2 * errors * cosines / len(errors))
        d_outputs = np.repeat(d_totals.astype(outputs.dtype), ROWS * 3).reshape(outputs.shape)
        return errors @ errors / len(errors), d_outputs

    return loss


def main():
    rng = np.random.default_rng(0)
    inputs, *measurements = make_experiments(20, rng)
    loss, theta = make_loss(*measurements), NET.init(rng)
    print(f"the loss's gradient is off by {fr.check_gradient(loss, NET(theta, inputs)):.0e}")

    objective = fr.CustomObjective(NET, inputs, loss)
    result = fr.minimize(objective, theta, steps=200, learning_rate=3e-3)
    result = scipy.optimize.minimize(objective, result.x, jac=True, method="L-BFGS-B")
    print(f"mean squared error: from {objective.value(theta):.3g} to {result.fun:.3g}")
    return result.fun / objective.value(theta)


if __name__ == "__main__":
    main()
