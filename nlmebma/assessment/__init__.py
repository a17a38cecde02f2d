"""Predictions scored against external observations."""
