# Which features a tree, a level or a node may split on, as a flag for each.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from simd.draws cimport draw_uniform, mix


# Each group's features, and each feature's groups, as CSR matrices.
cdef struct Groups:
    const int64_t* member_starts  # NULL if any features may interact
    const int64_t* members
    const int64_t* group_starts
    const int64_t* groups


cdef inline void thin(uint8_t* flags, Py_ssize_t count, double share, uint64_t key) noexcept nogil:
    """Keep a random `share` of the flags that are set, but at least one."""
    cdef Py_ssize_t j, left = 0
    cdef uint64_t counter = mix(key)
    cdef bint kept
    if share >= 1:
        return
    for j in range(count):
        left += flags[j]
    cdef Py_ssize_t wanted = max(1, <Py_ssize_t>(share * left))
    for j in range(count):
        kept = flags[j] & (draw_uniform(&counter) * left < wanted)
        left, wanted = left - flags[j], wanted - kept
        flags[j] = kept


cdef inline void keep_partners(
    const Groups* groups, const uint8_t* on_path, Py_ssize_t n_on_path, Py_ssize_t last,
    uint8_t* flags, Py_ssize_t count, uint8_t* spare,
) noexcept nogil:
    """Keep the features that share a group with all those `on_path`, of which `last` is one."""
    cdef Py_ssize_t i, j, start, stop, found
    memset(spare, 0, count)
    for i in range(groups.group_starts[last], groups.group_starts[last + 1]):
        start = groups.member_starts[groups.groups[i]]
        stop, found = groups.member_starts[groups.groups[i] + 1], 0
        for j in range(start, stop):
            found += on_path[groups.members[j]]
        if found == n_on_path:
            for j in range(start, stop):
                spare[groups.members[j]] = 1
    for j in range(count):
        flags[j] &= spare[j]
