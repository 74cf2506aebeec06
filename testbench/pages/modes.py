"""The choice of mode in the console and the Playground.

Each table goes by the value that the form sends, which conversations also store. "true" and "false"
are the values of `?meta=`.
"""

MODES = {"": "Default", "true": "Meta", "false": "Full", "code": "Code"}
MODE_OF_CHOICE = {"true": "meta", "false": "full", "code": "code"}
QUERY_OF_CHOICE = {"true": "meta=true", "false": "meta=false", "code": "mode=code"}
