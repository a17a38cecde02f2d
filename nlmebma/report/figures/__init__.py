"""The plots, by subject. `nlmebma.plots` gathers them."""
