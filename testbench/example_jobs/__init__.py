"""Having a chat model write example requests for tools. See docs/search.md."""
