"""`python -m wiltwatch`."""

from wiltwatch.cli.main import main

main()
