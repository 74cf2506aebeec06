"""Reading and writing large JSON messages in short steps, between which other callers are served.

One call of the JSON parser or encoder holds the interpreter's lock to its end, in any thread, and
so does freeing or collecting a million objects. So a large message is cut into *parts*, each of
which is parsed, checked and encoded again by itself. The parts together are a *packed* value.

- `reading` turns bytes into a packed value, and unpacks what the gateway has to look at.
- `writing` encodes any value as a series of *pieces*, and hands on packed parts without a copy.

A small message is parsed and encoded in one step, as usual.
"""
