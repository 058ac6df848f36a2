"""Messages for the user. All go to standard error."""

import sys

from streamols.text import printable


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def tell_error(error: Exception) -> None:
    """Only a formula's mistake may take several lines, since it has made its own text safe."""
    from streamols.data.formula.syntax import FormulaError

    lines = str(error).split("\n") if isinstance(error, FormulaError) else [str(error)]
    tell(f"Error: {lines[0]}")
    for line in lines[1:]:
        tell(line)
