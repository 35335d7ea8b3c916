"""Forecasts: a conditional model of each step ahead, and a copula that joins the steps."""
