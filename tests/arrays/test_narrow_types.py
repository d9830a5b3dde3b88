"""The types of MX checkpoints, which NumPy itself lacks."""

import pytest

from ckgen.arrays.libraries import view_of


class AsOnGpu:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.tensor.__dlpack__()


@pytest.mark.parametrize(("own", "name"), [("float8_e8m0fnu", "float8_e8m0fnu"), ("float4_e2m1fn_x2", "uint8")])
def test_they_are_viewed_as_bytes_directly_and_through_dlpack(torch, own, name):
    tensor = torch.zeros((3, 8), dtype=torch.uint8).view(getattr(torch, own))[:, :5]
    as_on_gpu = AsOnGpu(tensor)
    for view in (view_of(tensor, "x"), view_of(as_on_gpu, "x")):
        assert (view.address, *view.form[:3], view.form.item_size) == (tensor.data_ptr(), name, (3, 5), (8, 1), 1)
