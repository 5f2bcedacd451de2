# The order in which a node draws its tree's columns, which depends on their two seeds alone.
#
# A tree shuffles its columns once. A node cuts that deck at random, and shuffles its top afresh.
# A column's turn is then known without drawing those before it, so threads can share the turns,
# and a node of sparse rows can pass over all the columns that it lacks.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from simd.draws cimport draw_below


cdef enum:
    MOST_DEALT = 256  # so that a node of a few rows and very many columns stays cheap

cdef struct Deck:
    int* columns
    int* places    # of each column of X there, or above any. NULL if they are not needed
    bint distinct  # whether no column is there twice, so that `places` tells all
    int count, top
    int n_dealt
    int swaps[MOST_DEALT]


cdef inline void shuffle(
    Deck* deck, const int* columns, int count, Py_ssize_t width, uint64_t seed
) noexcept nogil:
    cdef Py_ssize_t i, other
    deck.count, deck.distinct = count, True
    for i in range(count):
        other = draw_below(&seed, i + 1)
        deck.columns[i] = deck.columns[other]
        deck.columns[other] = columns[i]
    if deck.places:
        memset(deck.places, 0x7F, width * sizeof(int))
        for i in range(count):
            deck.distinct &= deck.places[deck.columns[i]] >= count
            deck.places[deck.columns[i]] = i


cdef inline int _place(const Deck* deck, int turn) noexcept nogil:
    return deck.top + turn - (deck.count if deck.top + turn >= deck.count else 0)


cdef inline int column_in(const Deck* deck, int turn) noexcept nogil:
    return deck.columns[_place(deck, turn)]


cdef inline int turn_of(const Deck* deck, int column) noexcept nogil:
    cdef int turn = deck.places[column] - deck.top
    return turn + (deck.count & turn >> 31)


cdef inline void _swap(Deck* deck, int one, int other) noexcept nogil:
    cdef int first = deck.columns[one], second = deck.columns[other]
    deck.columns[one], deck.columns[other] = second, first
    if deck.places:
        deck.places[first], deck.places[second] = other, one


cdef inline void deal(Deck* deck, int n_wanted, uint64_t seed) noexcept nogil:
    """If a node wants every column, their order only settles ties, and the cut is enough."""
    cdef int turn
    deck.top = draw_below(&seed, deck.count)
    deck.n_dealt = min(n_wanted, <int>MOST_DEALT) if n_wanted < deck.count else 0
    for turn in range(deck.n_dealt):
        deck.swaps[turn] = _place(deck, turn + draw_below(&seed, deck.count - turn))
        _swap(deck, _place(deck, turn), deck.swaps[turn])


cdef inline void take_back(Deck* deck) noexcept nogil:
    """Undo the last deal."""
    cdef int turn
    for turn in range(deck.n_dealt - 1, -1, -1):
        _swap(deck, _place(deck, turn), deck.swaps[turn])
