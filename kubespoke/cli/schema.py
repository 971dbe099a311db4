"""`kubespoke schema`: the fleet file's keys, for editors."""


def schema() -> None:
    """Print the fleet file's JSON Schema. `init` puts it beside a new file."""
    from infra.fleet.schema import editor_schema

    print(editor_schema(), end="")
