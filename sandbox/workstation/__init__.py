"""The operator's machine: the caller's files, with the sandbox's tools and account."""
