"""``python -m widemargin`` runs the command line."""

from widemargin.cli.main import main

if __name__ == "__main__":
    main()
