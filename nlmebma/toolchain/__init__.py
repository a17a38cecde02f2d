"""CmdStan, its compiler, and the compiled programs in the user's cache."""
