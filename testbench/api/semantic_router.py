"""Trying a search."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.serializing import Choice, StrictSerializer, Text
from registry.lib.jsontext import JsonObject
from registry.models import Route
from registry.search.requests import SearchRequest
from registry.search.scoring import Match
from registry.search.searcher import current_searcher
from testbench.api.base import AnyText, BenchView


class SearchSerializer(StrictSerializer):
    query = AnyText(trim_whitespace=True, error_messages={"blank": "The query is empty."})
    limit = serializers.IntegerField(default=5, min_value=1)
    routeKey = Text(help_text="Without it, everything that the caller may use.")
    scoring = Choice(Route.Scoring.values)


class MatchSerializer(serializers.Serializer[Match]):
    toolName = serializers.CharField(help_text="As it is exposed.")
    originalName = serializers.CharField()
    serverId = serializers.CharField()
    description = serializers.CharField()
    score = serializers.FloatField()
    match = serializers.ChoiceField(["high", "moderate", "low"])
    breakdown = serializers.DictField(
        child=serializers.FloatField(), help_text="Adds up to the score."
    )


class FoundSerializer(serializers.Serializer[object]):
    query = serializers.CharField()
    scoring = serializers.CharField()
    embeddingMs = serializers.FloatField()
    notice = serializers.CharField(allow_null=True)
    results = MatchSerializer(many=True)


class SemanticSearchView(BenchView):
    @extend_schema(tags=["test"], request=SearchSerializer, responses=FoundSerializer)
    def post(self, request: Request) -> Response:
        """Ranks as search_tools does, and shows why. Nothing is learned from it."""
        fields = SearchSerializer().run_validation(request.data)
        catalog = self.catalog(fields.get("routeKey"))
        found = current_searcher().search(
            catalog,
            SearchRequest(fields["query"], fields["limit"], fields.get("scoring", "hybrid")),
        )
        return Response(
            {
                "query": found.query,
                "scoring": found.scoring,
                "embeddingMs": round(found.embedding_ms, 2),
                "notice": found.notice,
                "results": list(map(_result, found.matches)),
            }
        )


def _result(match: Match) -> JsonObject:
    return {
        "toolName": match.tool.name,
        "originalName": match.tool.item.name,
        "serverId": match.tool.bundle.id,
        "description": match.tool.definition.get("description", ""),
        "score": round(match.score, 6),
        "match": match.band,
        "breakdown": {name: round(part, 6) for name, part in match.breakdown.items()},
    }
