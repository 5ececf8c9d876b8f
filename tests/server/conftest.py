import pytest

from tests.scripted import with_copies_allowed


@pytest.fixture(autouse=True)
def copies_are_allowed():
    """The scripted models of these tests only change the letter case of a text."""
    with with_copies_allowed():
        yield
