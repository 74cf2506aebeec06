"""Reading the search API's replies."""


def names(found):
    return [result["originalName"] for result in found["results"]]
