"""Laws to simulate from. Normals are N(mean, standard deviation)."""

import numpy as np
from scipy import stats
from scipy.stats import norm


class Mixture:
    def __init__(self, *parts, weights=None):
        self.parts = parts
        self.weights = np.full(len(parts), 1 / len(parts)) if weights is None else weights

    def rvs(self, size, random_state):
        counts = random_state.multinomial(size, self.weights)
        draws = [
            part.rvs(count, random_state=random_state)
            for part, count in zip(self.parts, counts, strict=True)
        ]
        return random_state.permutation(np.concatenate(draws))

    def cdf(self, values):
        return np.dot(self.weights, [part.cdf(values) for part in self.parts])


STANDARD = {
    "N(4, 2)": norm(4, 2),
    "uniform on (-2, 2)": stats.uniform(-2, 4),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Pareto(1)": stats.pareto(1),
    "N(5, 2) + N(-1, 1)": Mixture(norm(5, 2), norm(-1, 1)),
    "N(-1, 0.5) + N(-2, 0.4)": Mixture(norm(-1, 0.5), norm(-2, 0.4)),
    "N(5, 2) + N(-1, 1) + N(-10, 3)": Mixture(norm(5, 2), norm(-1, 1), norm(-10, 3)),
    "N(-5, 2) + Pareto(5)": Mixture(norm(-5, 2), stats.pareto(5)),
}
OTHER = {
    "lognormal(2)": stats.lognorm(2),
    "gamma(0.2)": stats.gamma(0.2),
    "beta(0.3, 0.3)": stats.beta(0.3, 0.3),
    "Laplace": stats.laplace(),
    "0.3 N(0.5, 0.01) + 0.7 N(0, 1)": Mixture(norm(0.5, 0.01), norm(), weights=[0.3, 0.7]),
    "0.2 N(1, 0.0001) + 0.8 N(0, 1)": Mixture(norm(1, 1e-4), norm(), weights=[0.2, 0.8]),
    "10 modes": Mixture(*(norm(centre, 0.1) for centre in range(10))),
    "N(0, 1) + N(1000, 1)": Mixture(norm(), norm(1000, 1)),
}


ANGLES = np.arange(8) * np.pi / 4
MODES = {
    "ring of 8": 2.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
    "5 x 5 grid": 2.0 * np.array([(i, j) for i in range(-2, 3) for j in range(-2, 3)]),
}


def mixture(n, rng):
    """Equal parts of N(-1, 0.5) and N(-2, 0.4)."""
    return np.where(rng.random(n) < 0.5, rng.normal(-1, 0.5, n), rng.normal(-2, 0.4, n))


def mixture_cdf(values):
    return (stats.norm.cdf(values, -1, 0.5) + stats.norm.cdf(values, -2, 0.4)) / 2


def changing_spread(x, rng):
    return np.sin(2 * x) + (0.1 + 0.25 * np.abs(x)) * rng.standard_normal(x.shape)


def two_branches(x, rng):
    return rng.choice([-1, 1], x.shape) * (1 + 0.5 * x) + 0.15 * rng.standard_normal(x.shape)
