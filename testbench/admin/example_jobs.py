"""The admin's pages that start, watch and stop example jobs."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from registry.admin.base import ReadOnlyAdmin, badge
from testbench.models import ChatModel, ExampleJob


@admin.register(ExampleJob)
class ExampleJobAdmin(ReadOnlyAdmin):
    change_form_template = "testbench/admin/example_job.html"
    list_display = ["__str__", "state", "written", "skipped", "shown_cost", "created_at"]
    list_select_related = ["bundle"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def get_fields(self, request: HttpRequest, obj: ExampleJob | None = None) -> Any:
        if obj:
            return ["bundle", "model_name", "replaces", "created_at"]
        return ["bundle", "model", "replaces"]

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "model":
            models = ChatModel.objects.select_related("provider")
            kwargs |= {"queryset": models, "initial": models.filter(is_default=True).first}
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def response_add(
        self, request: HttpRequest, obj: ExampleJob, post_url_continue: str | None = None
    ) -> HttpResponse:
        return redirect("admin:testbench_examplejob_change", obj.pk)

    def get_urls(self) -> list[URLPattern]:
        stop = self.admin_site.admin_view(require_POST(self.stop_view))
        return [path("<int:pk>/stop/", stop, name="testbench_examplejob_stop"), *super().get_urls()]

    def stop_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = self.object_or_404(request, pk)
        if job.cancel():
            self.log_change(request, job, "Stopped in the admin.")
        return redirect("admin:testbench_examplejob_change", pk)

    @admin.display(description="status")
    def state(self, job: ExampleJob) -> str:
        return badge(job.status, job.get_status_display())

    @admin.display(description="cost")
    def shown_cost(self, job: ExampleJob) -> str:
        return "-" if job.cost is None else f"${job.cost:.4f}"
