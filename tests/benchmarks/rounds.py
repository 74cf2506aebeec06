"""The order in which contenders take their turns in a benchmark's rounds."""


def mirrored(contenders, round_number):
    """Every other round goes backwards, so that a drift of the machine's speed favours nobody."""
    in_order = list(contenders)
    return in_order[::-1] if round_number % 2 else in_order
