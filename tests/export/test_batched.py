"""What only the GEMMs with arrays of pointers have. The stand-in faults if the host reads device memory."""

import numpy as np
import pytest

from tests.export.client import Client
from tests.export.test_gemm import BATCHED, assert_equal, expected, multiply, operands


def test_integers_are_exact(run):
    arrays = operands("i1", "i4", "NT")
    assert_equal(run(multiply, BATCHED, arrays, "NT", 3, -2), expected(*arrays, "NT", 3, -2))


def replayed(export, arrays, orders):
    """D after a capture, and after a replay with the matrices in each order. Some start on odd elements."""
    with Client(export) as client:
        device, stream = client.device, client.device.new_stream()
        a, b, c, d = uploads = [client.upload(each, 2) for each in (*arrays, np.zeros_like(arrays[2]))]
        arguments, statuses = client.gemm_arguments(a, b, c, beta=2, d=d, by_pointers=True), []
        assert client.call("set_stream", stream=stream) == "success"
        replay = device.capture(lambda _: statuses.append(client.call(BATCHED, **arguments)), stream)
        assert statuses == ["success"]
        results = [d.read()]
        for order in orders:
            for each, own in zip(uploads, order, strict=True):
                device.upload(each.pointers, (each.address + 4 * each.stride * np.uint64(own)).view("u1"))
            device.synchronize()
            replay(stream)
            device.synchronize(stream)
            results.append(d.read())
        return results, c.read()


def test_a_first_call_can_be_captured_and_replays_with_new_pointers(run):
    a, b, c = arrays = operands(batch=3)
    orders = [[0, 1, 2]] * 4, [[2, 0, 1], [1, 1, 1], [0, 2, 2], [2, 1, 0]]
    (captured, first, second), c_after = run(replayed, arrays, orders)
    assert not captured.any()
    assert_equal(first, expected(*arrays, beta=2))
    assert_equal(second[::-1], expected(a[[2, 0, 1]], b[[1]], c[[0, 2, 2]], beta=2))
    assert_equal(c_after, c)


def by_every_solution(export, arrays):
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        strided, outcomes = client.solutions(client.gemm_arguments(a, b, c)), []
        listed = client.solutions(client.gemm_arguments(a, b, c, by_pointers=True), BATCHED)
        for index in *listed.values(), next(iter(strided.values())):
            c = client.upload(arrays[2])
            arguments = client.gemm_arguments(a, b, c, by_pointers=True) | {"algo": 1, "solution_index": index}
            outcomes.append((client.call(BATCHED, **arguments), c.read()))
        return outcomes


def test_every_listed_solution_is_right_and_a_strided_one_is_refused(run):
    arrays = operands()
    *listed, (refusal, _) = run(by_every_solution, arrays)
    assert listed and refusal == "invalid_value"
    for status, result in listed:
        assert status == "success"
        assert_equal(result, expected(*arrays))


def with_workspace(export, arrays, lacking):
    with Client(export) as client:
        a, b, c = map(client.upload, arrays)
        arguments = client.gemm_arguments(a, b, c, by_pointers=True)
        _, size = client.workspace_for(BATCHED, arguments | dict.fromkeys("abcd"))
        _, most = client.workspace_for(BATCHED, arguments | {"batch_count": 10**7})
        space = client.device.allocate(size - lacking)
        assert client.call("set_workspace", address=space.address, size=space.size) == "success"
        return (size, most, client.call(BATCHED, **arguments)), c.read()


@pytest.mark.parametrize(("lacking", "status"), [(0, "success"), (1, "memory_error")])
def test_the_workspace_is_512_bytes_for_each_matrix_up_to_32_mb(run, lacking, status):
    arrays = operands()
    outcome, c = run(with_workspace, arrays, lacking)
    assert outcome == (2 * 512, 2**25, status)
    assert_equal(c, arrays[2] if lacking else expected(*arrays))
