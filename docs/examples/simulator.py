"""Calibrate a stochastic simulator, which has no likelihood in closed form, by least squares.

Each year a household earns a wage, and a random return on last year's income (a Kesten process):

    income = wage + exp(drift + volatility * z) * income

The data are Engel's 235 household incomes, from Koenker and Bassett (1982), in statsmodels.
"""

import numpy as np
import scipy.optimize

import flatrank as fr

YEARS = 12
START = [0.5, -1.0, 0.3]  # wage in thousands of francs, drift, volatility


def simulate(theta, noise):
    """noise is (draws, YEARS). The slopes in theta are carried along with the income."""
    wage, drift, volatility = theta
    income, slopes = np.zeros(len(noise)), np.zeros((3, len(noise)))
    for z in noise.T:
        growth = np.exp(drift + volatility * z)
        income *= growth
        slopes *= growth
        slopes[0] += 1
        slopes[1] += income
        slopes[2] += income * z
        income += wage
    return income, lambda d_income: slopes @ d_income


def make_objective(incomes, function=simulate):
    generator = fr.CustomGenerator(function, n_params=3, n_inputs=YEARS)
    return fr.Objective(generator, incomes, fr.PooledRankLoss(k=16), draws=8192, rng=0)


def calibrate(objective):
    return scipy.optimize.least_squares(objective.residuals, START, objective.jacobian).x


def calibrate_without_derivative(incomes):
    """SciPy takes finite differences, which work because the objective's noise is frozen."""
    objective = make_objective(incomes, lambda theta, noise: (simulate(theta, noise)[0], None))
    return scipy.optimize.least_squares(objective.residuals, START).x


def main():
    from statsmodels.datasets import engel

    incomes = engel.load_pandas().data["income"] / 1000
    objective = make_objective(incomes)
    model = fr.to_model(objective, calibrate(objective))
    print("wage, drift and volatility:", model.theta.round(3))
    print("with no derivative:", calibrate_without_derivative(incomes).round(3))
    print("90% of incomes lie within", np.round(model.interval(0.9), 2))
    return model, incomes


if __name__ == "__main__":
    main()
