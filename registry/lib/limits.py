"""The limits of docs/settings.md. Whatever exceeds one is refused, with the limit named."""

MIB = 1024 * 1024

REQUEST_BYTES = 8 * MIB
UPSTREAM_BYTES = 32 * MIB
# All entries of a custom bundle. They must fit in a request, so that it can still be edited.
CUSTOM_BYTES = 7 * MIB
# An uploaded OpenAPI document. It must fit in a request, beside the bundle's other members.
DOCUMENT_BYTES = 7 * MIB
# What `toolwharf import` reads. An export holds every uploaded document.
IMPORTED_FILE_BYTES = 512 * MIB
# A client that has left this much of its stream unread misses progress and log messages.
STREAM_NOTICE_BYTES = 16 * MIB
# With this much unread, its stream is ended.
STREAM_BYTES = 48 * MIB
JSON_DEPTH = 100
TOOLS_PER_BUNDLE = 20_000
PAGES_PER_LIST = 1_000

DEFAULT_CALL_SECONDS = 30
# No call runs longer, however much progress it reports or however long its user thinks.
MAX_CALL_SECONDS = 600
# For a client that polls, this bounds the wait for an approval, and then the task itself.
MAX_TASK_SECONDS = 24 * 3600
# A task that keeps a session or a process open, which the bundle's other callers may need.
MAX_STATEFUL_TASK_SECONDS = 3600
# No task runs or is kept longer than this, whatever its server says.
MAX_TASK_AGE_SECONDS = 3 * MAX_TASK_SECONDS

REQUEST_TOO_LARGE = f"The request body is larger than the limit of {REQUEST_BYTES // MIB} MiB."

# The least maxResultCharacters. A cut result must have room for the note on how to read on.
MIN_RESULT_CHARACTERS = 200
SCRIPT_CHARACTERS = 100_000
