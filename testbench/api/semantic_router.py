"""The Semantic Router's API: what a search finds, and why."""

from drf_spectacular.utils import extend_schema, extend_schema_serializer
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


@extend_schema_serializer(component_name="Found")
class SearchResultSerializer(serializers.Serializer[object]):
    query = serializers.CharField()
    scoring = serializers.CharField()
    embeddingMs = serializers.FloatField()
    notice = serializers.CharField(allow_null=True)
    results = MatchSerializer(many=True)


class SemanticSearchView(BenchView):
    @extend_schema(tags=["test"], request=SearchSerializer, responses=SearchResultSerializer)
    def post(self, request: Request) -> Response:
        """Ranks as search_tools does, and shows why. Nothing is learned from it."""
        fields = SearchSerializer().run_validation(request.data)
        catalog = self.catalog(fields.get("routeKey"))
        search = SearchRequest(fields["query"], fields["limit"], fields.get("scoring", "hybrid"))
        result = current_searcher().search(catalog, search)
        return Response(
            {
                "query": result.query,
                "scoring": result.scoring,
                "embeddingMs": round(result.embedding_ms, 2),
                "notice": result.notice,
                "results": [_match_as_json(match) for match in result.matches],
            }
        )


def _match_as_json(match: Match) -> JsonObject:
    return {
        "toolName": match.tool.name,
        "originalName": match.tool.item.name,
        "serverId": match.tool.bundle.id,
        "description": match.tool.definition.get("description", ""),
        "score": round(match.score, 6),
        "match": match.band,
        "breakdown": {name: round(part, 6) for name, part in match.breakdown.items()},
    }
