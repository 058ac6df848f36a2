"""The instructions of a formula's program. This file does not load numba.

A register holds one value for each row of a block. NaN there is a missing value, and infinity is
one that could not be worked out, such as the logarithm of 0.

An instruction is a row of six integers: its operation, the register that it writes, the registers
`a` and `b` that it reads, and the start and the length of its table among the constants.
"""

OPERATION, OUT, A, B, TABLE, LENGTH = range(6)
INSTRUCTION_SIZE = 6

# These work out one value from a and b.
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MODULO, FLOOR_DIVIDE = range(7)
EQUAL, LESS, LESS_OR_EQUAL, AND, OR = range(7, 12)

# These work it out from a alone, and b is a again.
LOG, LOG1P, LOG2, LOG10, EXP, SQRT, ABS, SIN, COS, FLOOR = range(12, 22)
MONTH = 22  # 1 to 12, of a time in seconds since 1970
MISSING_IF_BAD = 23

# These have a table.
CONSTANT = 24  # its one number
IS_IN = 25  # sorted numbers
LOOK_UP = 26  # sorted keys, followed by as many values; any other key gives NaN
STEP = 27  # sorted edges, followed by the value from each edge on
SPLINE = 28  # the degree, then the knots; it writes a register for each basis function

# This writes LENGTH registers: b in the one whose number is a, and 0 in the others.
SPREAD = 29
