"""A sandbox's set-up as a file: `forebay dump` and `forebay apply`."""
