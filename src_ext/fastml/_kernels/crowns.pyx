"""The crowns of trees: the splits that so many rows reach that it pays to test all rows on them.

A crown is cut into pieces of up to 32 exits, numbered from left to right. A row that would go
right at a split cannot leave by the exits on that split's left, and the lowest exit that no split
closes is the row's own. So the tests of a piece need no branches, and can run in any order.
"""

cimport cython

from fastml._kernels.loop cimport Loop
from fastml._kernels.splits cimport (
    Nodes, Split, Splits, as_float, count_codes, float_at_most, highest_code, root_target
)


cdef enum:
    MOST_TESTS = 256  # in a tree
    MOST_CODES = 8192  # which bounds the words of a column of sets

cdef struct Member:
    Py_ssize_t node
    int target
    double share  # of the rows that reach it
    int left  # the member that is its left child, before the right one; 0 at an exit
    int span  # the exits below it in its piece
    int exit  # the first of those, numbered through all the pieces of the tree
    bint cut  # whether it starts a piece, and so is an exit of its parent's


cdef inline int _width(const Member* member) noexcept:
    return 1 if member.cut else member.span


cdef class _Planner(Loop):
    """Only for its memory, which the crowns keep."""

    cdef Nodes nodes
    cdef const Split* splits
    cdef bint single
    cdef Member members[2 * MOST_TESTS + 1]
    cdef int n_members, n_tests, n_pieces, n_columns
    cdef Test* tests
    cdef Piece* pieces
    cdef Column* columns
    cdef int* targets
    cdef double* values
    cdef dict plain_columns, open_columns  # by feature
    cdef list set_members  # for each column, the nodes whose sets it holds

    cdef void choose(self, Py_ssize_t tree, double least_share) noexcept:
        """List a tree's crown level by level."""
        cdef Nodes nodes = self.nodes
        cdef Member* member
        cdef Py_ssize_t child, root = nodes.starts[tree]
        cdef double share
        cdef int side, target, i = 0
        self.members[0] = Member(root, root_target(nodes, tree), 1, 0, 1, 0, False)
        self.n_members = 1
        while i < self.n_members < 2 * MOST_TESTS:
            member = self.members + i
            i += 1
            if nodes.left[member.node] < 0 or member.share < least_share:
                continue
            if highest_code(nodes, member.node) >= MOST_CODES:
                continue
            member.left = self.n_members
            for side in range(2):
                child = root + (nodes.right if side else nodes.left)[member.node]
                target, share = self.splits[member.target].targets[side], member.share / 2
                if nodes.n_samples:
                    share = nodes.n_samples[child] / <double>nodes.n_samples[root]
                self.members[self.n_members] = Member(child, target, share, 0, 1, 0, False)
                self.n_members += 1

    cdef void cut(self) noexcept:
        """From the bottom up, so that each piece but the top one is over half full."""
        cdef Member* pair
        cdef int i
        for i in range(self.n_members - 1, -1, -1):
            if self.members[i].left:
                pair = self.members + self.members[i].left
                while _width(pair) + _width(pair + 1) > EXITS:
                    pair[_width(pair + 1) > _width(pair)].cut = True
                self.members[i].span = _width(pair) + _width(pair + 1)

    cdef int write(self) except -1:
        cdef Nodes nodes = self.nodes
        cdef Member* member
        cdef Member* pair
        cdef int i, piece, kind, first = self.n_pieces
        self.members[0].cut = True
        for i in range(self.n_members):
            member = self.members + i
            if member.cut:
                self.pieces[self.n_pieces].entry = member.exit
                member.exit = (self.n_pieces - first) * EXITS
                self.n_pieces += 1
            if member.left:
                pair = self.members + member.left
                pair[0].exit, pair[1].exit = member.exit, member.exit + _width(pair)
            else:
                self.targets[first * EXITS + member.exit] = member.target
                self.values[first * EXITS + member.exit] = nodes.value[member.node * nodes.n_values]
        for piece in range(first, self.n_pieces):
            for kind in range(KINDS):
                self.pieces[piece].tests[kind] = self.n_tests
                for i in range(self.n_members):
                    member = self.members + i
                    if member.left and first + member.exit // EXITS == piece:
                        if self.kind_of(member.node) == kind:
                            self.write_test(member)
            self.pieces[piece].tests[<int>KINDS] = self.n_tests
        return 0

    cdef int kind_of(self, Py_ssize_t node) noexcept:
        if count_codes(self.nodes, node):
            return IN_SET
        return NAN_LEFT if self.nodes.missing_left[node] else NAN_RIGHT

    cdef int write_test(self, const Member* member) except -1:
        cdef Test* test = self.tests + self.n_tests
        cdef Py_ssize_t node = member.node
        cdef int feature = self.nodes.feature[node]
        cdef bint is_set = count_codes(self.nodes, node) > 0
        cdef dict columns = self.open_columns if is_set else self.plain_columns
        self.n_tests += 1
        test.closes = ((1u << _width(self.members + member.left)) - 1) << member.exit % EXITS
        test.column = columns.setdefault(feature, self.n_columns)
        cdef Column* column = self.columns + test.column
        if test.column == self.n_columns:
            column.feature = feature
            self.n_columns += 1
            self.set_members.append([])
        if is_set:
            held = self.set_members[test.column]
            test.operand.bit = 1u << <int>len(held)
            held.append(node)
            column.n_codes = max(column.n_codes, highest_code(self.nodes, node) + 1)
            if len(held) == 32:
                del columns[feature]
        elif self.single:
            test.operand.narrow = as_float(float_at_most(self.nodes.threshold[node]))
        else:
            test.operand.wide = self.nodes.threshold[node]
        return 0

    cdef int* write_words(self) except NULL:
        """A column of sets gives each row a word, with a bit for each set: 1 to go left."""
        cdef Nodes nodes = self.nodes
        cdef Py_ssize_t j, i, node, n_words = 0
        cdef int bit
        for j in range(self.n_columns):
            self.columns[j].words = n_words
            n_words += self.columns[j].n_codes + 2 if self.columns[j].n_codes else 0
        cdef int* start = <int*>self.allocate(n_words * sizeof(int))
        cdef int* words
        for j in range(self.n_columns):
            words = start + self.columns[j].words
            for bit, node in enumerate(self.set_members[j]):
                for i in range(nodes.code_starts[node], nodes.code_starts[node + 1]):
                    words[nodes.codes[i]] |= 1u << bit
                words[self.columns[j].n_codes + 1] |= <unsigned>nodes.missing_left[node] << bit
        return start


@cython.final
cdef class Crowns:
    """All of a tree of up to `most_whole` splits; of another, what `least_share` of rows reach."""

    def __cinit__(self, Splits splits, bint single, int most_whole, double least_share):
        cdef Nodes nodes = splits.nodes
        cdef _Planner plan = _Planner()
        cdef Py_ssize_t tree, n_splits, most_tests = 0
        cdef int i
        for tree in range(nodes.n_trees):
            most_tests += min((nodes.starts[tree + 1] - nodes.starts[tree]) // 2, MOST_TESTS)
        cdef Py_ssize_t most_pieces = nodes.n_trees + most_tests // (EXITS // 2)
        cdef int* first_piece = <int*>plan.allocate((nodes.n_trees + 1) * sizeof(int))
        plan.nodes, plan.splits, plan.single = nodes, splits.splits, single
        plan.plain_columns, plan.open_columns, plan.set_members = {}, {}, []
        self.tests = plan.tests = <Test*>plan.allocate(most_tests * sizeof(Test))
        self.columns = plan.columns = <Column*>plan.allocate(most_tests * sizeof(Column))
        self.pieces = plan.pieces = <Piece*>plan.allocate(most_pieces * sizeof(Piece))
        self.targets = plan.targets = <int*>plan.allocate(most_pieces * EXITS * sizeof(int))
        self.values = plan.values = <double*>plan.allocate(most_pieces * EXITS * sizeof(double))
        for tree in range(nodes.n_trees):
            n_splits = (nodes.starts[tree + 1] - nodes.starts[tree]) // 2
            plan.choose(tree, 0 if n_splits <= most_whole else least_share)
            plan.cut()
            plan.write()
            first_piece[tree + 1] = plan.n_pieces
            for i in range(plan.n_members):
                self.steps += plan.members[i].share if plan.members[i].left else 0
        self.words, self.first_piece = plan.write_words(), first_piece
        self.n_columns, self.n_tests = plan.n_columns, plan.n_tests
        self.whole = 2 * self.n_tests + nodes.n_trees == nodes.count
        self._owner = plan._buffers
