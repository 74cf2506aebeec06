class Refused(Exception):
    """What the user asked for is not done. The message is for them, and says why."""
