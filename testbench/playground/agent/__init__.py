"""The agent loop behind the Playground and the chat API."""
