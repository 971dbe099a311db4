"""What the Pulumi programs, the CLI and the agent agree on: routes, formats and decisions.

A module is for one subject, since a host gets only those that it imports.
"""
