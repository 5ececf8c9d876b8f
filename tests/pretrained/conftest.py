import pytest


@pytest.fixture(scope="session")
def oracle():
    from tests.pretrained import oracle

    return oracle
