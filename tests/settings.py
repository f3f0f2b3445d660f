"""Forebay's settings, in a scratch home and cut off from the developer's own environment."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("FOREBAY_", "AWS_", "EMAIL_", "DATABASE_URL")):
        del os.environ[name]

home = tempfile.mkdtemp(prefix="forebay-tests-")
atexit.register(shutil.rmtree, home, ignore_errors=True)
os.environ.update(
    FOREBAY_HOME=home,
    DATABASE_URL=os.environ.get("TEST_DATABASE_URL", ""),
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    # A client that is given no endpoint must still stay on this machine.
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    RUNTIME__DLTHUB_TELEMETRY="false",
)

from forebay.settings import *  # noqa: E402, F403
from forebay.settings import DATABASES  # noqa: E402

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that other threads see what a test sees.
    DATABASES["default"]["TEST"] = {"NAME": f"{home}/test.sqlite3"}
else:
    DATABASES["default"]["TEST"] = {"NAME": f"forebay_tests_{os.getpid()}"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
