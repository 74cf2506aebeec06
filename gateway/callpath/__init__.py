"""The one call path: caller → catalog → limits → source → record. It needs no database."""
