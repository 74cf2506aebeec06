"""For `manage.py runserver` and any ASGI server. Unlike `toolwharf serve`, it does not migrate."""

from portal.startup import set_up_django

set_up_django()

from portal.application import Portal  # noqa: E402

application = Portal()
