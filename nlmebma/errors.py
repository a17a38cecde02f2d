"""The failures that a user can act on, each with its exit status."""


class NlmebmaError(Exception):
    """A failure whose message names the cause and the remedy."""

    exit_status = 1


class InputError(NlmebmaError, ValueError):
    """Bad input or usage."""

    exit_status = 2


class UntrustworthyError(NlmebmaError):
    """A number could not be made trustworthy within the budget, so it is withheld."""

    exit_status = 3
