"""`python -m wayforge_flows` is the `wayforge` command."""

from wayforge_flows.cli import main

if __name__ == "__main__":
    main()
