"""The embedded mode's database backend. Django looks for it in `base.py`."""
