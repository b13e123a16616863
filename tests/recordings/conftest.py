import itertools

import pytest


@pytest.fixture
def file(tmp_path):
    """Saves each text in a file of its own, since one command may take several."""
    numbers = itertools.count()

    def save(text):
        (path := tmp_path / f"recording-{next(numbers)}").write_text(text)
        return path

    return save
