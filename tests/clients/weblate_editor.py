"""Run by Weblate's Python: upload a PO file, and print the suggestions that the editor gets.

The arguments are the file and the codes of the target languages.
"""

import io
import json
import sys
import zipfile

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


post("/api/projects/", name="Shop", slug="shop")
archive = io.BytesIO()
with zipfile.ZipFile(archive, "w") as files:
    files.write(path, "app.pot")
archive.seek(0)
archive.name = "app.zip"
layout = {"file_format": "po", "filemask": "*.po", "new_base": "app.pot", "new_lang": "add"}
post("/api/projects/shop/components/", name="App", slug="app", zipfile=archive, **layout)
found = {}
for target in targets:
    post("/api/components/shop/app/translations/", language_code=target)
    for unit in Unit.objects.filter(translation__language__code=target):
        reply = post(f"/js/translate/libretranslate/{unit.pk}/")
        assert reply["responseStatus"] == 200, reply
        found.setdefault(target, {})[unit.source] = reply["translations"][0]["text"]
print(json.dumps(found))
