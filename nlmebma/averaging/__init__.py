"""Weights over fitted candidates, and what they rest on."""
