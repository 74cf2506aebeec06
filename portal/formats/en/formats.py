"""Times are shown in one unambiguous form, and in UTC."""

DATETIME_FORMAT = r"Y-m-d H:i:s \U\T\C"
