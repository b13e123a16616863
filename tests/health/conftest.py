import pytest

from tests.support.health import Rig


@pytest.fixture
def rig(box):
    """Eight H100 and eight InfiniBand ports, seen once in good health."""
    made = Rig(box("h100-rdma"))
    assert made.poll() == set()
    assert made.labels == ("ok", None, "ok")
    return made
