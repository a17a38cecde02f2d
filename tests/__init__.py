"""A package, so that its helpers import even where another distribution installs a `tests`."""
