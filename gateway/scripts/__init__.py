"""Scripts: run_code, and the custom tools that have `code`. See docs/code-mode.md."""
