import gc
import os
from importlib import import_module

from django.core.wsgi import get_wsgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "forebay.settings"
_django = get_wsgi_application()

# Only now that Django is set up can its apps be imported.
from apps.alerts.watchdog import Watchdog  # noqa: E402
from apps.api.collection import front  # noqa: E402
from apps.streams.counters import keep_flushing  # noqa: E402

application = front(_django)  # type: ignore[arg-type]
import_module("forebay.urls")
# What is imported lives for good. Searching it for garbage would hold up a request.
gc.freeze()
keep_flushing()
Watchdog().start()
