import pytest


@pytest.fixture(scope="session")
def t5_folder(tmp_path_factory):
    from tests.published.checkpoints import write_t5

    write_t5(folder := tmp_path_factory.mktemp("t5"))
    return folder


@pytest.fixture(scope="session")
def marian_folder(tmp_path_factory):
    from tests.published.checkpoints import write_marian

    write_marian(folder := tmp_path_factory.mktemp("marian"), [">>deu<<", ">>fra<<"], ("en", "mul"))
    return folder
