"""Half a round of alternating least squares: improve each row's vector, given the other side's.

A row with vector x and bias b meets some members, with vectors q and biases c. With scores
s = q . x + c + b, its cost is

    sum of weight loss(value, s) + (alpha |x|^2 + bias_alpha (b - prior)^2 + x' gram x) / 2.

Conjugate gradients minimise that, or for the log loss its quadratic upper bound (Jaakkola and
Jordan's), from the row's present vector. A step takes 4 flops for each member and factor, where
forming the normal equations would take as many as there are factors.

The members' vectors are gathered into blocks of F_LANES. A block holds the first SIMD vector of
each member, then the second of each, and so on, so that inner loops have fixed offsets.
"""

from fastml._kernels.loop cimport Loop, carve
from linear.losses cimport VectorTerms, logistic_terms
from nn.denormals cimport flush_denormals, restore_denormals
from recommend.folding cimport f_sums
from simd.vector cimport (
    D_LANES,
    F_LANES,
    d_abs,
    d_if_less,
    d_load_floats,
    d_splat,
    d_store_floats,
    f_if_less,
    f_load,
    f_madd,
    f_splat,
    f_store,
    f_sum,
    prefetch,
    round_up,
    vd,
    vf,
)

LANES = F_LANES

cpdef enum:
    RATINGS
    LABELS  # from 0 to 1
    COUNTS  # times the confidence

cdef enum:
    HELD_BYTES = 1 << 19  # a row whose members' vectors take more is gathered again at each step
    BATCH = 4  # blocks that are scored together, as each score is a long chain of steps
    AHEAD = 24  # members

# Each has a SIMD vector more than the factors need, whose first lane is the bias.
cdef struct Work:
    float* x
    float* residual
    float* direction
    float* product
    float* blocks
    float* weights  # the second derivative of each member's loss
    float alpha, bias_alpha


cdef inline vf _scores(const float* block, const float* x, Py_ssize_t vectors) noexcept nogil:
    cdef vf sums[F_LANES]
    cdef vf part = f_load(x)
    cdef Py_ssize_t v
    cdef int r
    for r in range(F_LANES):
        sums[r] = f_load(block + r * F_LANES) * part
    for v in range(1, vectors):
        part = f_load(x + v * F_LANES)
        for r in range(F_LANES):
            sums[r] = f_madd(f_load(block + (v * F_LANES + r) * F_LANES), part, sums[r])
    return f_sums(sums) + f_splat(x[vectors * F_LANES])


cdef inline void _add_members(
    const float* block, const float* amounts, Py_ssize_t vectors, float* out
) noexcept nogil:
    cdef vf splats[F_LANES]
    cdef vf even, odd
    cdef Py_ssize_t v
    cdef int r
    for r in range(F_LANES):
        splats[r] = f_splat(amounts[r])
    for v in range(vectors):
        even, odd = splats[0] * f_load(block), splats[1] * f_load(block + F_LANES)
        for r in range(1, F_LANES // 2):
            even = f_madd(splats[2 * r], f_load(block + 2 * r * F_LANES), even)
            odd = f_madd(splats[2 * r + 1], f_load(block + (2 * r + 1) * F_LANES), odd)
        f_store(out + v * F_LANES, f_load(out + v * F_LANES) + (even + odd))
        block += F_LANES * F_LANES


cdef inline float _inner(const float* a, const float* b, Py_ssize_t vectors) noexcept nogil:
    cdef vf total = f_splat(0)
    cdef Py_ssize_t v
    for v in range(vectors):
        total = f_madd(f_load(a + v * F_LANES), f_load(b + v * F_LANES), total)
    return f_sum(total)


cdef inline void _combine(
    float* out, float p, const float* a, float q, const float* b, Py_ssize_t vectors
) noexcept nogil:
    """out = p a + q b."""
    cdef Py_ssize_t v
    cdef vf part
    for v in range(vectors):
        part = f_splat(q) * f_load(b + v * F_LANES)
        f_store(out + v * F_LANES, f_madd(f_splat(p), f_load(a + v * F_LANES), part))


cdef void _log_loss(float* scores, float* labels, float* weights) noexcept nogil:
    """Replace the scores by twice the losses, and the labels by the negative gradients."""
    cdef VectorTerms terms
    cdef vd score, missed, half = d_splat(0.5)
    cdef int i, at
    for i in range(2):
        at = i * D_LANES
        score, missed = d_load_floats(scores + at), d_splat(1) - d_load_floats(labels + at)
        terms = logistic_terms(d_splat(1), score)
        d_store_floats(scores + at, (terms.value + missed * score) / half)
        d_store_floats(labels + at, -terms.gradient - missed)
        d_store_floats(weights + at, d_if_less(
            d_abs(score), d_splat(1e-4), half * half, (terms.gradient + half) / score
        ))


cdef class _Improve(Loop):
    cdef const Py_ssize_t[::1] starts, chunks
    cdef const int[::1] members
    cdef const float[::1] values, other_biases, priors, alphas, bias_alphas
    cdef const float[:, ::1] others
    cdef float[:, ::1] factors, slopes
    cdef float[::1] biases
    cdef double[:, ::1] costs
    cdef const float* sample_weights
    cdef const float* gram  # in blocks, as if its rows were members
    cdef Py_ssize_t vectors, width, held, steps
    cdef float lanes[F_LANES]
    cdef int kind
    cdef bint has_slopes

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef char* memory = <char*>self.scratch(thread)
        cdef Py_ssize_t row, size = 4 * (self.width + F_LANES)
        cdef unsigned mode = flush_denormals(True)
        cdef Work work
        work.x, work.residual = <float*>carve(&memory, size), <float*>carve(&memory, size)
        work.direction, work.product = <float*>carve(&memory, size), <float*>carve(&memory, size)
        work.blocks = <float*>carve(&memory, 4 * self.held * self.width)
        work.weights = <float*>memory
        for row in range(self.chunks[start], self.chunks[stop]):
            self._improve(row, &work, &self.costs[start, 0])
        restore_denormals(mode)

    cdef void _improve(self, Py_ssize_t row, Work* work, double* costs) noexcept nogil:
        cdef Py_ssize_t _step, vectors = self.vectors, width = self.width
        cdef float* x = work.x
        cdef float* residual = work.residual
        cdef float* direction = work.direction
        cdef float* product = work.product
        cdef float length, curvature, before, squares, enough, scale, excess
        _combine(x, 1, &self.factors[row, 0], 0, &self.factors[row, 0], vectors)
        x[width] = self.biases[row]
        work.alpha, work.bias_alpha = self.alphas[row], self.bias_alphas[row]
        excess = x[width] - self.priors[row]
        self._penalise(work, x, excess, product)
        cdef double cost = _inner(x, product, vectors) + excess * product[width]
        _combine(residual, -1, product, 0, product, vectors + 1)
        cost += self._descend(row, work, &scale)
        if self.has_slopes:
            _combine(&self.slopes[row, 0], -1, residual, 0, residual, vectors + 1)
        # The system is scaled to about 1, so that squares stay within float32.
        scale = 1 / (scale + work.alpha + 1)
        _combine(residual, scale, residual, 0, residual, vectors + 1)
        _combine(direction, 1, residual, 0, residual, vectors + 1)
        squares = _inner(residual, residual, vectors + 1)
        enough = 1e-12 * squares + 1e-30
        for _step in range(self.steps):
            if not squares > enough:
                break
            self._penalise(work, direction, direction[width], product)
            self._curve(row, work)
            curvature = scale * _inner(direction, product, vectors + 1)
            if not curvature > 1e-9 * squares:
                break
            length, before = squares / curvature, squares
            cost -= <double>length * squares / scale
            _combine(x, 1, x, length, direction, vectors + 1)
            _combine(residual, 1, residual, -length * scale, product, vectors + 1)
            squares = _inner(residual, residual, vectors + 1)
            _combine(direction, 1, residual, squares / before, direction, vectors + 1)
        if self.steps:
            _combine(&self.factors[row, 0], 1, x, 0, x, vectors)
            self.biases[row] = x[width]
        excess = x[width] - self.priors[row]
        costs[0] += cost / 2
        costs[1] += (work.alpha * _inner(x, x, vectors) + work.bias_alpha * excess * excess) / 2

    cdef void _penalise(self, Work* work, const float* x, float bias, float* out) noexcept nogil:
        """The gradient of the terms that need no members."""
        cdef Py_ssize_t v, vectors = self.vectors
        _combine(out, work.alpha, x, 0, x, vectors)
        out[self.width] = work.bias_alpha * bias
        if self.gram:
            for v in range(vectors):
                _add_members(self.gram + v * F_LANES * self.width, x + v * F_LANES, vectors, out)

    cdef void _gather(self, Py_ssize_t at, Py_ssize_t end, float* block) noexcept nogil:
        """The last member fills what is left of the block, where the weights are zero."""
        cdef Py_ssize_t v, r, vectors = self.vectors, width = self.width
        cdef Py_ssize_t last = self.members.shape[0] - 1
        cdef const int* members = &self.members[0]
        cdef const float* others = &self.others[0, 0]
        cdef const float* source
        cdef const float* coming
        for r in range(F_LANES):
            source = others + members[min(at + r, end - 1)] * width
            coming = others + members[min(at + r + AHEAD, last)] * width
            for v in range(vectors):
                prefetch(coming + v * F_LANES)
                f_store(block + (v * F_LANES + r) * F_LANES, f_load(source + v * F_LANES))

    cdef inline vf _entries(self, const float* each, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
        cdef float padded[F_LANES]
        cdef Py_ssize_t r
        if at + F_LANES <= self.values.shape[0]:
            return f_load(each + at)
        for r in range(F_LANES):
            padded[r] = each[min(at + r, end - 1)]
        return f_load(padded)

    cdef double _descend(self, Py_ssize_t row, Work* work, float* total_weight) noexcept nogil:
        """Add the losses' negative gradient to the residual, and return twice their sum."""
        cdef Py_ssize_t i, r, at, first = self.starts[row], end = self.starts[row + 1]
        cdef float offsets[F_LANES]
        cdef float pulls[F_LANES]
        cdef float* block
        cdef float* weights
        cdef vf score, value, pull, loss, weight, present, zero = f_splat(0), one = f_splat(1)
        cdef vf all_pulls = zero, all_weights = zero, losses = zero
        cdef double total = 0
        for i in range((end - first + F_LANES - 1) // F_LANES):
            at, weights = first + i * F_LANES, work.weights + i * F_LANES
            block = work.blocks + (i * F_LANES * self.width if end - first <= self.held else 0)
            if self.kind != COUNTS:
                for r in range(F_LANES):
                    offsets[r] = self.other_biases[self.members[min(at + r, end - 1)]]
            value = self._entries(&self.values[0], at, end)
            self._gather(at, end, block)
            score = _scores(block, work.x, self.vectors)
            if self.kind == COUNTS:
                # The Gram matrix has already counted every pair as a zero of weight 1.
                weight, pull = value, f_madd(value, one - score, one)
                loss = pull * (one - score) - score
            elif self.kind == RATINGS:
                weight, pull = one, value - score - f_load(offsets)
                loss = pull * pull
            else:
                f_store(offsets, score + f_load(offsets))
                f_store(pulls, value)
                _log_loss(offsets, pulls, weights)
                weight, pull, loss = f_load(weights), f_load(pulls), f_load(offsets)
            present = self._entries(self.sample_weights, at, end) if self.sample_weights else one
            present = f_if_less(f_load(self.lanes), f_splat(end - at), present, zero)
            weight, pull, losses = weight * present, pull * present, f_madd(loss, present, losses)
            all_pulls, all_weights = all_pulls + pull, all_weights + weight
            f_store(weights, weight)
            f_store(pulls, pull)
            _add_members(block, pulls, self.vectors, work.residual)
            if i % 64 == 63:
                total, losses = total + f_sum(losses), zero
        if self.kind != COUNTS:
            work.residual[self.width] += f_sum(all_pulls)
        total_weight[0] = f_sum(all_weights)
        return total + f_sum(losses)

    cdef void _curve(self, Py_ssize_t row, Work* work) noexcept nogil:
        """Add the losses' Hessian times the direction to the product."""
        cdef Py_ssize_t i, at, count, first = self.starts[row], end = self.starts[row + 1]
        cdef Py_ssize_t vectors = self.vectors, size = F_LANES * self.width, done = 0
        cdef float amounts[BATCH * F_LANES]
        cdef float* blocks = work.blocks
        cdef vf amount, total = f_splat(0)
        while first + done < end:
            count = min(<Py_ssize_t>BATCH, (end - first - done + F_LANES - 1) // F_LANES)
            if end - first <= self.held:
                blocks = work.blocks + done * self.width
            else:
                for i in range(count):
                    self._gather(first + done + i * F_LANES, end, blocks + i * size)
            for i in range(count):
                at, amount = i * F_LANES, _scores(blocks + i * size, work.direction, vectors)
                amount = amount * f_load(work.weights + done + at)
                total = total + amount
                f_store(amounts + at, amount)
            for i in range(count):
                _add_members(blocks + i * size, amounts + i * F_LANES, vectors, work.product)
            done += count * F_LANES
        if self.kind != COUNTS:
            work.product[self.width] += f_sum(total)


def improve(side, other, int kind, gram, steps, slopes, costs, int threads):
    """Take `steps` steps on each row of `side`, after writing its gradient if `slopes` are given.

    For each of the side's chunks of rows, add its cost and then its penalty alone to `costs`.
    """
    cdef _Improve loop = _Improve()
    cdef const float[::1] sample_weights, gram_blocks = gram
    loop.starts, loop.members, loop.values, sample_weights = side.groups
    if sample_weights is not None:
        loop.sample_weights = &sample_weights[0]
    loop.factors, loop.biases, loop.priors = side.factors, side.biases, side.priors
    loop.alphas, loop.bias_alphas, loop.chunks = side.alphas, side.bias_alphas, side.chunks
    loop.others, loop.other_biases = other.factors, other.biases
    loop.kind, loop.steps, loop.costs = kind, steps, costs
    loop.slopes, loop.has_slopes = slopes, slopes is not None
    if gram is not None:
        loop.gram = &gram_blocks[0]
    for lane in range(F_LANES):
        loop.lanes[lane] = lane
    loop.width = loop.factors.shape[1]
    loop.vectors = loop.width // F_LANES
    cdef Py_ssize_t longest = round_up(side.longest, F_LANES)
    loop.held = min(longest, round_up(HELD_BYTES // (4 * loop.width) + 1, BATCH * F_LANES))
    loop.reserve(threads, 4 * (4 * (loop.width + F_LANES) + loop.held * loop.width + longest))
    loop.execute(len(costs), 1, threads)
