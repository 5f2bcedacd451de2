"""The gain of a cut after each bin of a histogram, and a bound on the gain of a cut inside it.

Let a cut leave weights L and R, of W in all, and let D be the sum on its left of a target's
weighted deviations from the node's mean. A class is a target of ones and zeros. The fall in Gini
impurity or squared error is then the sum over the targets of D^2 W / (L R). With each term divided
by its mean, this is the chi-squared statistic, which bounds the fall in entropy or deviance.

Inside a bin, D can rise by at most the bin's positive deviations, and fall by at most its negative
ones, while L R is least at one of the bin's ends.
"""

from libc.math cimport INFINITY, fabs

from fastml._kernels.loop cimport Loop
from fastml._kernels.node_sums cimport CLASSES, NUMBERS, ONE_NUMBER, TWO_CLASSES, Shape, Target
from fastml._kernels.tree_plan cimport POISSON, Plan
from simd.elementary cimport d_log
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_at_most,
    d_if_less,
    d_load,
    d_lowest,
    d_madd,
    d_max,
    d_min,
    d_running_sum,
    d_shift_in,
    d_splat,
    d_splat_last,
    d_store,
    vd,
)

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]
cdef double ROUNDING = 2.0 ** -52, MARGIN = 1e-12


cdef inline vd _take(double* bins) noexcept nogil:
    """Read some bins, and leave them empty for the next histogram."""
    cdef vd amounts = d_load(bins)
    d_store(bins, d_splat(0))
    return amounts


cdef inline vd _run_on(vd* carry, vd amounts) noexcept nogil:
    cdef vd sums = d_running_sum(amounts)
    cdef vd total = carry[0] + sums
    carry[0] = carry[0] + d_splat_last(sums)
    return total


cdef inline vd _unless_less(vd a, vd b, vd gain) noexcept nogil:
    return d_if_less(a, b, d_splat(-INFINITY), gain)


cdef vd _information(CutGains self, const vd* sums, vd left, vd right) noexcept nogil:
    """The fall in entropy or Poisson deviance."""
    cdef vd gain = d_splat(0), weight, expected, found, mean
    cdef double noise = ROUNDING * (32 + self.count) * self.weight
    cdef Py_ssize_t k, side
    for k in range(self.n_targets):
        mean = d_splat(self.targets[k].mean)
        for side in range(2):
            weight = right if side else left
            expected = d_max(mean * weight, d_splat(1e-290))
            found = expected - sums[k] if side else expected + sums[k]
            gain = d_madd(found, d_log(d_max(found / expected, d_splat(1e-290))), gain)
            if self.plan.criterion == POISSON:
                # A leaf that predicts zero would have infinite deviance on new rows.
                expected = d_splat(noise * self.targets[k].mean + 1e-290)
                gain = _unless_less(found, expected, gain)
    return gain


cdef vd _restrict(CutGains self, vd gain, const vd* sums, vd left, vd right) noexcept nogil:
    """Turn the squares' gains into the criterion's, and rule out cuts that break a rule."""
    cdef vd mean, on_left, on_right
    cdef double slack
    gain = _unless_less(d_min(left, right), d_splat(self.least_weight - MARGIN * self.weight), gain)
    if self.direction:
        mean = d_splat(self.targets[self.n_targets - 1].mean)
        slack = MARGIN * fabs(self.targets[self.n_targets - 1].mean)
        on_left = mean + sums[self.n_targets - 1] / left
        on_right = mean - sums[self.n_targets - 1] / right
        gain = _unless_less(d_splat(self.direction) * (on_right - on_left), d_splat(-slack), gain)
        gain = _unless_less(d_min(on_left, on_right), d_splat(self.node.lower - slack), gain)
        gain = _unless_less(d_splat(self.node.upper + slack), d_max(on_left, on_right), gain)
    if self.logarithmic and d_at_most(d_splat(max(self.bar, 0.0)), gain):
        gain = _unless_less(gain, d_splat(0), _information(self, sums, left, right))
    return gain


cdef inline double _weigh(
    CutGains self,
    int bins,
    const double* before,
    double* running,
    double* bounds,
    bint bounded,
    Shape shape,
) noexcept nogil:
    cdef bint single = shape == TWO_CLASSES or shape == ONE_NUMBER
    cdef bint counted = self.counted, restricted = self.restricted
    cdef Py_ssize_t i = 0, k, stride = self.stride, n_targets = 1 if single else self.n_targets
    cdef double* cells
    cdef double* gains = self.gains
    cdef Target only = self.targets[0]
    cdef const Target* targets = &only if single else self.targets
    cdef vd one_carry, one_sum, weights, rise, fall, left, right, factor, squares, peaks, gain
    cdef vd* carries = &one_carry if single else <vd*>self._sums
    cdef vd* sums = <vd*>self._sums + self.n_targets
    cdef vd total = d_splat(self.weight), least = d_splat(self.weight * ROUNDING)
    cdef vd weight_carry = d_splat(before[0]), count_carry = d_splat(before[RUNNING])
    cdef vd last_factor = total, best = d_splat(-INFINITY)
    cdef vd remaining = d_splat(bins - 1) - d_load(LANE_NUMBERS)
    for k in range(n_targets):
        carries[k] = d_splat(before[(2 + k) * RUNNING])
    if bounded:
        last_factor = total / (d_max(weight_carry, least) * d_max(total - weight_carry, least))
    while i < bins:
        cells = self.histogram + i
        if shape == TWO_CLASSES:
            fall, rise = _take(cells), _take(cells + stride)
            weights = fall + rise
        elif shape == CLASSES:
            weights = d_load(cells)
            for k in range(1, self.n_weighing):
                weights = weights + d_load(cells + k * stride)
        else:
            weights = _take(cells)
        left = _run_on(&weight_carry, weights)
        right = d_max(total - left, least)
        factor = total / (d_max(left, least) * right)
        squares = peaks = d_splat(0)
        for k in range(n_targets):
            if shape == TWO_CLASSES:
                rise, fall = rise * d_splat(only.drift), fall * d_splat(only.mean)
            elif shape == CLASSES:
                rise = _take(cells + k * stride)
                fall = (weights - rise) * d_splat(targets[k].mean)
                rise = rise * d_splat(1 - targets[k].mean)
            else:
                rise = _take(cells + (2 * k + 1) * stride)
                fall = -_take(cells + (2 * k + 2) * stride)
                fall = d_madd(weights, d_splat(targets[k].drift), fall)
            one_sum = _run_on(carries + k, rise - fall)
            squares = d_madd(one_sum * one_sum, d_splat(targets[k].scale), squares)
            if restricted:
                sums[k] = one_sum
            if bounded:
                d_store(running + (2 + k) * RUNNING + FRONT + i, one_sum)
                one_sum = d_max(d_abs(one_sum + fall), d_abs(one_sum - rise))
                peaks = d_madd(one_sum * one_sum, d_splat(targets[k].scale), peaks)
        if bounded:
            d_store(running + FRONT + i, left)
            d_store(bounds + i, peaks * d_max(factor, d_shift_in(last_factor, factor)))
            last_factor = factor
        # A cut needs rows on both sides.
        gain = d_if_less(d_splat(0), d_min(left, remaining), squares * factor, d_splat(-INFINITY))
        if counted:
            weights = _run_on(&count_carry, _take(cells + self.n_channels * stride))
            if bounded:
                d_store(running + RUNNING + FRONT + i, weights)
            weights = d_min(weights, d_splat(self.count) - weights)
            gain = _unless_less(weights, d_splat(self.plan.min_leaf), gain)
        if restricted:
            gain = _restrict(self, gain, sums, d_max(left, least), right)
        d_store(gains + i, gain)
        best = d_max(gain, best)
        remaining = remaining - d_splat(D_LANES)
        i += D_LANES
    return -d_lowest(-best)


cdef inline double _weigh_by_shape(
    CutGains self, int bins, const double* before, double* running, double* bounds, bint bounded
) noexcept nogil:
    if self.shape == TWO_CLASSES:
        return _weigh(self, bins, before, running, bounds, bounded, TWO_CLASSES)
    if self.shape == ONE_NUMBER:
        return _weigh(self, bins, before, running, bounds, bounded, ONE_NUMBER)
    if self.shape == CLASSES:
        return _weigh(self, bins, before, running, bounds, bounded, CLASSES)
    return _weigh(self, bins, before, running, bounds, bounded, NUMBERS)


cdef class CutGains(NodeSums):
    def __init__(self, Plan plan, Loop owner):
        NodeSums.__init__(self, plan, owner)
        self.histogram = <double*>owner.allocate(self.most_channels * self.stride * 8)
        self.gains = <double*>owner.allocate(self.stride * 8)
        self._sums = <double*>owner.allocate(2 * self.most_channels * sizeof(vd))
        self.counted = plan.min_leaf > 1

    cdef double weigh(self, int bins, const double* before) noexcept nogil:
        """Empty the histogram into `gains`, and return the greatest.

        `before` is the column of a table of running sums that precedes the first bin.
        """
        return _weigh_by_shape(self, bins, before, NULL, NULL, False)

    cdef double weigh_and_bound(
        self, int bins, const double* before, double* running, double* bounds
    ) noexcept nogil:
        """As `weigh`, and write the table of `running` sums and each bin's bound."""
        cdef Py_ssize_t k
        for k in range(self.n_targets + 2):
            running[k * RUNNING + FRONT - 1] = before[k * RUNNING]
        return _weigh_by_shape(self, bins, before, running, bounds, True)
