import os
import sys

import pytest

from keras_transformer.engines import ctranslate2_library
from tests.helpers import backend_free


@backend_free
@pytest.mark.parametrize(("given", "during"), [(None, "300"), ("7", "7")])
def test_our_spin_count_is_set_only_for_the_import_and_the_users_wins(given, during, monkeypatch):
    monkeypatch.setattr(os, "environ", {"GOMP_SPINCOUNT": given} if given else {})
    monkeypatch.delitem(sys.modules, "ctranslate2", raising=False)
    monkeypatch.setattr(ctranslate2_library, "require", lambda *_: os.environ["GOMP_SPINCOUNT"])
    assert ctranslate2_library.import_ctranslate2("A test") == during
    assert os.environ.get("GOMP_SPINCOUNT") == given
