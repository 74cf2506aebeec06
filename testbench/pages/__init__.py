"""The pages under /bench/. A GET never runs anything on a server."""
