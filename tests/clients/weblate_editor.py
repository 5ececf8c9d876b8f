"""Run by Weblate's Python: upload a PO file, and print the suggestions that the editor gets.

The arguments are the file and the codes of the target languages.
"""

import json
import sys
from pathlib import Path

import django

django.setup()

from django.test import Client  # noqa: E402
from weblate.auth.models import User  # noqa: E402
from weblate.trans.models import Unit  # noqa: E402

path, *targets = sys.argv[1:]
browser = Client(SERVER_NAME="localhost")
browser.force_login(User.objects.get(username="admin"))


def post(route, **fields):
    reply = browser.post(route, fields)
    assert reply.status_code in (200, 201), reply.content
    return reply.json()


post("/api/projects/", name="Shop", slug="shop", web="https://example.com/")
with Path(path).open("rb") as file:
    fields = {"name": "App", "slug": "app", "file_format": "po", "new_lang": "add"}
    post("/api/projects/shop/components/", docfile=file, **fields)
found = {}
for target in targets:
    post("/api/components/shop/app/translations/", language_code=target)
    for unit in Unit.objects.filter(translation__language__code=target):
        reply = post(f"/js/translate/libretranslate/{unit.pk}/")
        assert reply["responseStatus"] == 200, reply
        found.setdefault(target, {})[unit.source] = reply["translations"][0]["text"]
print(json.dumps(found))
