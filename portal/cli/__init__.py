"""The `toolwharf` command.

`--help`, `check`, `suite`, `sync` and `edge` need no database or data folder. So whatever needs
Django's settings or models is imported inside its command, after Django has been set up.
"""
