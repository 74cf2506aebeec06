"""The server process: starting it, the ASGI application, and stopping it in good order."""
