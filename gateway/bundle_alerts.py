"""Starting a sync or a health check when a call finds that a bundle has changed."""

import asyncio
import logging
from collections.abc import Callable

from django.db import Error, transaction
from django.utils import timezone

from gateway.callpath.upstream import Alerts
from registry.lib.background import BackgroundTasks
from registry.lib.threads import in_thread
from registry.models import Bundle, PortalState, SyncJob

logger = logging.getLogger(__name__)

# Some servers announce a change to every new session. At most one sync starts in this time.
QUIET_SECONDS = 2


class Debounced:
    """Acts on a bundle's first alert at once, and just once more for any that follow closely."""

    def __init__(self, act: Callable[[str], None], background: BackgroundTasks) -> None:
        self._act = act
        self._background = background
        self._is_due: dict[str, bool] = {}

    def __call__(self, bundle_id: str) -> None:
        if bundle_id not in self._is_due:
            self._background.start(self._run(bundle_id))
        self._is_due[bundle_id] = True

    async def _run(self, bundle_id: str) -> None:
        try:
            while self._is_due[bundle_id]:
                self._is_due[bundle_id] = False
                await in_thread(self._act, bundle_id)
                await asyncio.sleep(QUIET_SECONDS)
        except Error as error:
            logger.warning(
                "A sync or health check of the bundle %s could not be requested: %s",
                bundle_id,
                error,
            )
        finally:
            del self._is_due[bundle_id]


def database_alerts(background: BackgroundTasks) -> Alerts:
    return Alerts(Debounced(_request_sync, background), Debounced(_check_now, background))


@transaction.atomic
def _request_sync(bundle_id: str) -> None:
    PortalState.lock()
    for bundle in Bundle.objects.filter(bundle_id=bundle_id, enabled=True):
        SyncJob.objects.request(bundle, "announcement")


def _check_now(bundle_id: str) -> None:
    Bundle.objects.filter(bundle_id=bundle_id).update(next_check_at=timezone.now())
