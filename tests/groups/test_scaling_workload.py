import itertools

import pytest

torch = pytest.importorskip("torch")

from pytest_gpuaccept.groups.scaling.workload import Passes  # noqa: E402


def test_the_stencil_is_hpcgs_operator():
    p, ap = torch.rand(6, 4, 4, dtype=torch.float64), torch.empty(4, 4, 4, dtype=torch.float64)
    Passes().apply(p, ap)
    for z, y, x in itertools.product(range(4), repeat=3):
        box = p[z : z + 3, max(0, y - 1) : y + 2, max(0, x - 1) : x + 2]
        neighbours = box.sum() - p[z + 1, y, x]
        assert ap[z, y, x].item() == pytest.approx((26 * p[z + 1, y, x] - neighbours).item())
