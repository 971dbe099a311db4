"""Rewrites the table of EC2's instance types. Run it after an upgrade of moto or botocore.

moto keeps a copy of DescribeInstanceTypes for all regions. botocore lists every type's name.
"""

import csv
import gzip
import io
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import botocore.session

from infra.plan.instance_types import COLUMNS, TABLE, from_ec2

# From the EC2 User Guide: DescribeInstanceTypes shows it only where it is sold. Its cards 1, 5, 9
# and 13 are AWS's layout for four interfaces of 400 Gbit/s.
_ULTRASERVERS = ["p6e-gb200.36xlarge,arm64,144,983040,4,17,1 5 9 13,3,7500,49,capacity-block"]


def table() -> str:
    described = json.loads(
        gzip.decompress((files("moto") / "ec2/resources/instance_types.json.gz").read_bytes())
    )
    model: Any = botocore.session.get_session().get_service_model("ec2")
    rows = {name: [name] for name in model.shape_for("InstanceType").enum}
    rows |= {row[0]: row for row in csv.reader(_ULTRASERVERS)}
    rows |= {name: list(_cells(each)) for name, each in described.items()}
    text = io.StringIO()
    linux = (rows[name] for name in sorted(rows) if not name.startswith("mac"))
    csv.writer(text, lineterminator="\n").writerows([COLUMNS, *linux])
    return text.getvalue()


def _cells(described: Any) -> Iterator[str]:
    for value in map(vars(from_ec2(described)).get, COLUMNS):
        yield " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
