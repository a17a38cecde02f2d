"""A candidate bound to records: the only code that talks to Stan."""
