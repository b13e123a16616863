import pytest

from tests.support.machines import Box


@pytest.fixture
def box(tmp_path):
    """Makes a shipped fake machine as files that a test can change."""
    return lambda machine, name="node": Box(tmp_path / "machines" / name, machine, name)


@pytest.fixture
def file(tmp_path):
    def write(content, name="file.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
