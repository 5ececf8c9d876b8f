"""Weblate's example settings, changed so that it keeps to loopback and to one folder."""

import os
import sys

from weblate.settings_example import *  # noqa: F403
from weblate.settings_example import CACHES, DATABASES

DATA_DIR = os.environ["WEBLATE_FOLDER"]
CACHE_DIR, MEDIA_ROOT, STATIC_ROOT = (f"{DATA_DIR}/{x}" for x in ("cache", "media", "static"))
SITE_DOMAIN, SITE_URL = "localhost", "http://localhost"
OTP_WEBAUTHN_RP_ID, OTP_WEBAUTHN_ALLOWED_ORIGINS = SITE_DOMAIN, [SITE_URL]
SECRET_KEY = "a key for the test"
DATABASES["default"] |= {"NAME": "postgres", "PORT": os.environ["WEBLATE_POSTGRES_PORT"]}
CELERY_BROKER_URL = f"redis://127.0.0.1:{os.environ['WEBLATE_REDIS_PORT']}"
CELERY_RESULT_BACKEND = CACHES["default"]["LOCATION"] = CELERY_BROKER_URL
CACHES["avatar"]["LOCATION"] = f"{CACHE_DIR}/avatar"

# Weblate's periodic tasks ask outside hosts for new versions and for the status of its support.
# No scheduler runs them here. Weblate would also fetch avatars, and visit a project's website.
CELERY_TASK_ALWAYS_EAGER = True
ENABLE_AVATARS = WEBSITE_REQUIRED = False
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"


def _keep_to_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        raise SystemExit(f"Weblate tried to reach {arguments[0]}.")


sys.addaudithook(_keep_to_loopback)
