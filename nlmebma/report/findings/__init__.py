"""The conclusions that the report opens with, in plain sentences."""
