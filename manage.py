#!/usr/bin/env python
"""The same commands as `forebay`, from a checkout."""

from forebay.cli.main import main

if __name__ == "__main__":
    main()
