"""The one path that every call takes, from a name to an upstream's reply. It needs no database.

`factory.py` assembles it, and lists its interceptors in order.
"""
