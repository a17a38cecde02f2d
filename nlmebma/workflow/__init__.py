"""From an analysis to a results folder: the task list, who runs it, and what is written."""
