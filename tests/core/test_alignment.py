"""Arrays that a transport left at odd addresses are moved before a kernel reads them."""

import pickle
from functools import partial
from types import SimpleNamespace

from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._core.dask.blocks import Blocks
from fastml._core.runtime.alignment import aligned
from fastml.cluster import KMeans


def over_a_wire(value):
    parts = []
    head = pickle.dumps(value, protocol=5, buffer_callback=parts.append)
    shifted = [memoryview(bytearray(1) + part.raw())[1:] for part in parts]
    return pickle.loads(head, buffers=shifted)


def test_only_unaligned_arrays_and_their_holders_are_copied(rng):
    X, bystander = rng.random((5, 3)), [rng.random(2)]
    sent = over_a_wire({"a": (X, [[[[sparse.csr_array(X)]]]]), "b": SimpleNamespace(X=X + 1)})
    sent |= {"bystander": bystander, "itself": sent}
    assert not sent["a"][0].flags.aligned
    found = aligned(sent)
    dense, [[[[matrix]]]] = found["a"]
    assert all(each.flags.aligned for each in (dense, matrix.data, matrix.indices, found["b"].X))
    assert_array_equal(dense, X)
    assert_array_equal(matrix.toarray(), X)
    assert found["bystander"] is bystander is aligned(bystander)


def test_all_that_a_task_is_given_is_aligned(rng):
    A, B, C, D = rng.random((4, 5))
    blocks = Blocks({}, [None], [5])

    def are_aligned(block, argument, bound):
        return [each.flags.aligned for each in (A, block, argument, bound)]

    ((call, _),) = blocks.map(partial(are_aligned, bound=B), C).parts
    assert all(over_a_wire(call)(over_a_wire(D)))


def test_an_unpickled_model_is_aligned(blobs):
    model = KMeans(3, random_state=0).fit(blobs[0])
    twin = over_a_wire(model)
    assert twin.cluster_centers_.flags.aligned
    assert_array_equal(twin.predict(blobs[0]), model.labels_)
