"""The page that shows how to connect a client to one bundle. The overview links to it."""

from django.http import HttpRequest, HttpResponse

from portal.pages.base import for_users, known_bundle, page
from registry.access.decisions import Access


@for_users
def bundle_clients(request: HttpRequest, access: Access, bundle_id: str) -> HttpResponse:
    context = {"bundle": known_bundle(access, bundle_id), "may_call": access.may_use(bundle_id)}
    return page(request, "bundle_clients", context)
