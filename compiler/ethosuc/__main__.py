"""`python -m ethosuc` is the `ethosuc` command."""

from ethosuc.cli.main import main

main()
