"""The bundle external-tools. Its manifest names its own endpoints."""

from zlib import crc32

from starlette.applications import Starlette

from portal.demo.tool_server import SampleTool, string_parameter, tool_server
from registry.lib.jsontext import JsonObject

_SKIES = ("clear", "partly cloudy", "overcast", "light rain")
_PER_DOLLAR = {"USD": 1, "KRW": 1400, "EUR": 0.9, "GBP": 0.8, "JPY": 150, "CNY": 7.2}


def _weather(arguments: JsonObject) -> JsonObject:
    seed = crc32(arguments["city"].casefold().encode(errors="replace"))
    return {
        "city": arguments["city"],
        "temperatureCelsius": seed % 28,
        "humidityPercent": 40 + seed % 45,
        "sky": _SKIES[seed % len(_SKIES)],
    }


def _exchange_rate(arguments: JsonObject) -> JsonObject:
    base = arguments.get("base", "USD")
    target = arguments.get("target", "KRW")
    return {
        "base": base,
        "target": target,
        "rate": round(_PER_DOLLAR[target] / _PER_DOLLAR[base], 6),
    }


def server(api_key: str) -> Starlette:
    currencies = list(_PER_DOLLAR)
    tools = [
        SampleTool(
            name="external.weather_lookup",
            title="Weather lookup",
            description="Get the current weather in a city: temperature, humidity and sky.",
            path="/tools/weather-lookup",
            parameters={
                "city": string_parameter("The city's name.", minLength=1, examples=["Seoul"])
            },
            required=["city"],
            run=_weather,
            examples=["weather in Seoul", "is it raining today", "서울 날씨 알려줘"],
        ),
        SampleTool(
            name="external.exchange_rate",
            title="Exchange rate",
            description="Get the exchange rate between two currencies.",
            path="/tools/exchange-rate",
            parameters={
                "base": string_parameter(
                    "The currency to convert from.", enum=currencies, default="USD"
                ),
                "target": string_parameter(
                    "The currency to convert to.", enum=currencies, default="KRW"
                ),
            },
            required=[],
            run=_exchange_rate,
            examples=["how many won is a dollar", "달러 환율 알려줘"],
        ),
    ]
    return tool_server("external-tools", tools, api_key, lists_endpoints=True)
