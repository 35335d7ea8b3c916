"""Forecasts: a predictive distribution for each step ahead, and a copula that joins the steps."""
