# A sparse policy's rows, rewritten so that Gauss-Seidel sweeps over a block of states are quick.


# A state's row, solved for that state's own value:
# v = constant + weights . values[sources] + pull * values[neighbour], of `count` entries at `slot`.
cdef struct Equation:
    Py_ssize_t slot
    double constant, pull
    int count, action
    # The next state if most of the weight is on later ones, and otherwise the one before. Its value
    # has usually just been computed, and reaches this one through a register.
    int neighbour
    bint reads_other_blocks


cdef struct Equations:
    Equation* of
    unsigned* sources
    double* weights
    # The states in the order in which each block's equations are applied.
    int* order
    # Where the stale copy of the values begins, and whether it alone is read.
    Py_ssize_t stale
    bint plainly


cdef inline void rewrite(
    Equations* system, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop,
    const double* chances, const int* columns, Py_ssize_t count, double reward, double gamma,
) noexcept nogil:
    """Make the equation of a state, in the block from `start` to `stop`, from a row of P."""
    cdef Equation* equation = system.of + state
    cdef Py_ssize_t k, j, slot = equation.slot
    cdef double weight, scale = 1, tilt = 0, pull = 0
    if system.plainly:
        equation.neighbour, stop = start, start
    else:
        for k in range(count):
            tilt += chances[k] * ((columns[k] > state) - (columns[k] < state))
        equation.neighbour = min(state + 1, stop - 1) if tilt > 0 else max(state - 1, start)
    equation.reads_other_blocks = False
    for k in range(count):
        j, weight = columns[k], gamma * chances[k]
        if j == state and weight < 1 and not system.plainly:
            scale = 1 / (1 - weight)
        elif j == equation.neighbour and not system.plainly:
            pull = weight
        else:
            system.sources[slot] = j if start <= j < stop else j + system.stale
            system.weights[slot] = weight
            equation.reads_other_blocks |= not start <= j < stop
            slot += 1
    if scale != 1:
        for k in range(equation.slot, slot):
            system.weights[k] *= scale
    equation.constant, equation.pull = scale * reward, scale * pull
    equation.count = slot - equation.slot


cdef inline bint arrange(Equations* system, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Put the states that look back in rising order, then the others in falling order.

    Returns whether most of the block's states read only its own.
    """
    cdef Py_ssize_t state, front = start, back = stop, outward = 0
    for state in range(start, stop):
        if system.of[state].neighbour > state:
            back -= 1
            system.order[back] = state
        else:
            system.order[front] = state
            front += 1
        outward += system.of[state].reads_other_blocks
    return 2 * outward < stop - start


cdef inline void apply(
    const Equations* system, double* values, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i, k, state = -1
    cdef const Equation* equation
    cdef double total, value = 0
    for i in range(start, stop):
        equation = system.of + system.order[i]
        if equation.neighbour != state:
            value = values[equation.neighbour]
        state, total = system.order[i], equation.constant
        for k in range(equation.slot, equation.slot + equation.count):
            total += system.weights[k] * values[system.sources[k]]
        value = total + equation.pull * value
        values[state] = value
