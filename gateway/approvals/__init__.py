"""Approvals of calls by a person. Their pages are in `portal/pages/approvals.py`.

An approval is a stored grant, not a parked call. So it works with any client, on any replica,
and after a restart.
"""
