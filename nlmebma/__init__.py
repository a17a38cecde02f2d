"""Bayesian model averaging of population PK predictions."""
