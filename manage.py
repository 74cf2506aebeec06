#!/usr/bin/env python3
"""Django's command line, the same as `toolwharf manage`."""

import sys

from portal.__main__ import main

if __name__ == "__main__":
    main(["manage", *sys.argv[1:]])
