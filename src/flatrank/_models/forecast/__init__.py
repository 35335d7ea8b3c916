"""Forecasts: a conditional model of the next value, given lag windows, run forward."""
