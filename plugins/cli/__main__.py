"""`python -m acutance.plugins.cli`, by which a farm job calls the installation that created it."""

from acutance.plugins.cli import main

if __name__ == "__main__":
    main()
