"""Predictive distributions, exposure and doses, mixed over candidates."""
