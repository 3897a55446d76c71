"""Orders are routed away from the default database, any use of which fails."""

import os
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings


class Router:
    def db_for_read(self, model: type, **hints: object) -> str:
        return "shop"

    db_for_write = db_for_read


url = urlsplit(os.environ["APP_DATABASE_URL"])
shop = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": url.hostname,
    "PORT": url.port,
    "USER": url.username,
    "NAME": url.path[1:],
}
settings.configure(DATABASES={"default": {}, "shop": shop}, DATABASE_ROUTERS=[Router()])
django.setup()

from models import Order  # noqa: E402
from recipe import pay  # noqa: E402

pay(Order.objects.get(pk=int(sys.argv[1])))
