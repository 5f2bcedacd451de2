# The screen keeps rows' codes in tiles, each with a box over the codes' first columns, its keys.

cdef enum:
    TILE = 256
    KEYS = 16
