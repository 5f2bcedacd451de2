"""Arrays that a transport left at odd addresses are moved before a kernel reads them."""

import pickle
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._core.alignment import aligned
from fastml._core.gaussians import Gaussians
from fastml.cluster import KMeans


def over_a_wire(value):
    parts = []
    head = pickle.dumps(value, protocol=5, buffer_callback=parts.append)
    shifted = [memoryview(bytearray(1) + part.raw())[1:] for part in parts]
    return pickle.loads(head, buffers=shifted)


def test_a_tasks_arguments_are_aligned(rng):
    X = rng.random((5, 3))
    sent = over_a_wire((X, [sparse.csr_array(X)]))
    assert not sent[0].flags.aligned
    dense, (matrix,) = aligned(sent)
    assert all(each.flags.aligned for each in (dense, matrix.data, matrix.indices))
    assert_array_equal(dense, X)
    assert_array_equal(matrix.toarray(), X)
    call = aligned(over_a_wire(partial(np.add, X, out=X.copy())))
    assert all(each.flags.aligned for each in (*call.args, call.keywords["out"]))
    assert aligned(over_a_wire(Gaussians(X, X).log_density)).__self__.means.flags.aligned


def test_an_unpickled_model_is_aligned(blobs):
    model = KMeans(3, random_state=0).fit(blobs[0])
    twin = over_a_wire(model)
    assert twin.cluster_centers_.flags.aligned
    assert_array_equal(twin.predict(blobs[0]), model.labels_)
