"""The planner's sample rules, with which the Playground works before there is any model."""

from testbench.models import PlannerRule

_WHEN = "today|tomorrow|now|right now|please"
_KOREAN_WHEN = "오늘|내일|지금|현재"
_CURRENCIES = {
    "USD": r"달러|\bdollars?\b|\bUSD\b",
    "EUR": r"유로|\beuros?\b|\bEUR\b",
    "JPY": r"엔화|\byen\b|\bJPY\b",
    "GBP": r"파운드|\bpounds?\b|\bGBP\b",
    "CNY": r"위안|\byuan\b|\bCNY\b",
    "KRW": r"원화|\bwon\b|\bKRW\b",
}


def sample_rules() -> list[PlannerRule]:
    # An argument is its name, a pattern, and a value. An empty value takes what the pattern finds.
    bases = []
    targets = []
    for code, pattern in _CURRENCIES.items():
        bases.append(["base", rf"(?<!\b(?:to|in|into) )(?:{pattern})", code])
        targets.append(["target", rf"\b(?:to|in|into) (?:{pattern})", code])
    return [
        PlannerRule(
            name="Weather",
            keywords=["weather", "날씨"],
            tool="external.weather_lookup",
            arguments=[
                [
                    "city",
                    rf"\b(?:in|for|at) (?!(?:{_WHEN})\b)(\w[\w .'-]*?)(?:,? (?:{_WHEN}))*\W*$",
                    "",
                ],
                ["city", rf"\b(?!{_KOREAN_WHEN})(\w+?)의? ?(?:{_KOREAN_WHEN})? ?날씨", ""],
            ],
        ),
        PlannerRule(
            name="Exchange rate",
            keywords=["exchange rate", "환율"],
            tool="external.exchange_rate",
            arguments=bases + targets,
        ),
        PlannerRule(
            name="Order status",
            keywords=["order", "주문"],
            tool="business.order_status",
            arguments=[["orderId", r"\bO-\d+", ""]],
        ),
        PlannerRule(
            name="Restart a container",
            keywords=["restart"],
            tool="docker__restart_container",
            arguments=[
                ["container_id", r"restart (?:the )?(?:container )?(?!the\b|container\b)(\w+)", ""]
            ],
        ),
    ]
