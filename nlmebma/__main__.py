"""`python -m nlmebma`, which job scripts use so that they need nothing on PATH."""

from nlmebma.cli import main

main()
