"""Fitting direct forecasts: the variables, an autoregression, and a predictive for each."""
