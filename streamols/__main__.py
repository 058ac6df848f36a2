"""`python -m streamols`."""

from streamols.cli import main

if __name__ == "__main__":
    main()
