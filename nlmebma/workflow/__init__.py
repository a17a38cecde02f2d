"""The task list, the results folder, and running them locally or on a cluster."""
