"""The bar above the admin's lists of bundles and tools that shows how far embedding has come."""

from typing import Any

from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse

from registry.admin.base import PortalAdmin
from registry.models import Bundle, EmbeddingState, Tool


def embedding_progress() -> dict[str, Any]:
    model = settings.EMBEDDINGS
    if model is None:
        return {}
    # Neither query reads the tools that are embedded, which soon are all.
    total = Bundle.objects.aggregate(tools=Sum("tool_count", default=0))["tools"]
    done = max(0, total - Tool.objects.to_embed(model.id).count())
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
