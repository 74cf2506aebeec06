"""The bar above the admin's lists of bundles and tools that shows how far embedding has come."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from registry.admin.base import PortalAdmin
from registry.models import EmbeddingState, Tool


def embedding_progress() -> dict[str, Any]:
    model = settings.EMBEDDINGS
    if model is None:
        return {}
    done = Tool.objects.embedded().count()
    total = Tool.objects.published().count()
    status = EmbeddingState.objects.values_list("status", flat=True).first() or ""
    return {
        "model": model.label,
        "done": done,
        "total": total,
        "status": status,
        "is_unfinished": done < total,
    }


class ListWithEmbedding(PortalAdmin):
    change_list_template = "registry/admin/list_with_embedding.html"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"embedding": embedding_progress()})
