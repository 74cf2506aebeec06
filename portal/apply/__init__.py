"""All configuration in one file: exporting it, planning what it would change, and applying it."""

# The media type of a request that has the file's text beside the values of its placeholders.
ENVELOPE_TYPE = "application/vnd.toolwharf.apply+json"
