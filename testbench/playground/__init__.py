"""The Playground: chatting with models that use the portal's tools."""
