"""Rewrites the tables of keys in docs/fleet.md from the model. `make format` runs it."""

from collections.abc import Iterator
from pathlib import Path

from infra.fleet.schema import Schema, model_schema

PAGE = Path(__file__).parents[1] / "docs/fleet.md"
START = "<!-- From here, `make format` writes the tables from infra/fleet/. -->\n"
END = "<!-- End of the generated tables. -->\n"


def documented(page: str) -> str:
    schema = model_schema()
    tables = "\n".join(_tables(schema, schema["$defs"], ""))
    return f"{page.partition(START)[0]}{START}\n{tables}\n{END}{page.partition(END)[2]}"


def _tables(section: Schema, sections: Schema, path: str) -> Iterator[str]:
    """A section's table, and then those of the sections in it."""
    rows: dict[tuple[str, str, str], list[str]] = {}  # keys that read alike share a row
    for name, key in section["properties"].items():
        default = "required" if name in section.get("required", ()) else _default(key)
        rows.setdefault((_values(key), default, key["description"]), []).append(f"`{name}`")
    lines = "".join(f"| {', '.join(names)} | {' | '.join(row)} |\n" for row, names in rows.items())
    heading = {"": "Top level", "clusters.NAME": "A cluster"}.get(path, f"`{path}`")
    yield f"### {heading}\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n{lines}"

    above = "" if path in ("", "clusters.NAME") else f"{path}."
    for name, key in section["properties"].items():
        entry = key.get("additionalProperties", key)
        if entry is not True and "$ref" in entry and name != "defaults":
            inner = sections[entry["$ref"].rpartition("/")[2]]
            yield from _tables(inner, sections, f"{above}{name}{'' if entry is key else '.NAME'}")


def _values(key: Schema) -> str:
    if "enum" in key:
        return ", ".join(f"`{choice}`" for choice in key["enum"])
    if "minimum" in key:
        return " to ".join(f"{bound:,}" for bound in sorted({key["minimum"], key["maximum"]}))
    return str(key.get("title", ""))


def _default(key: Schema) -> str:
    default = key.get("default", "")
    if isinstance(default, list):
        return f"`[{', '.join(default)}]`"
    return f"`{str(default).lower()}`" if default != "" else ""


if __name__ == "__main__":
    PAGE.write_text(documented(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
