"""The admin's pages for sync jobs, and the problems that each has found."""

from django.contrib import admin
from django.template.loader import render_to_string

from registry.admin.base import ReadOnlyAdmin, badge
from registry.admin.long_lists import BundleFilter
from registry.models import SyncJob


@admin.register(SyncJob)
class SyncJobAdmin(ReadOnlyAdmin):
    list_display = ["id", "bundle", "state", "trigger", "tool_count", "first_problem", "created_at"]
    list_filter = ["status", BundleFilter]
    list_select_related = ["bundle"]
    fields = [
        "bundle",
        "state",
        "trigger",
        "tool_count",
        "all_problems",
        "created_at",
        "started_at",
        "finished_at",
        "attempts",
    ]

    @admin.display(description="status", ordering="status")
    def state(self, job: SyncJob) -> str:
        return badge(job.status)

    @admin.display(description="problems")
    def first_problem(self, job: SyncJob) -> str:
        return render_to_string("registry/admin/status/problems.html", {"job": job, "limit": 1})

    @admin.display(description="problems")
    def all_problems(self, job: SyncJob) -> str:
        context = {"job": job, "limit": len(job.problems)}
        return render_to_string("registry/admin/status/problems.html", context)
