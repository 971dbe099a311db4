"""The marker in a cluster's bucket that says a restore is under way.

While it is there, no API server starts and no healer acts. Only the restore's end removes it.
"""

from typing import Any

from botocore.exceptions import ClientError

from infra.plan.spec import read_versioned

FORMAT = 1
KEY = "maintenance.json"


def read_marker(s3: Any, bucket: str) -> dict[str, Any] | None:
    try:
        content = s3.get_object(Bucket=bucket, Key=KEY)["Body"].read()
    except ClientError as error:
        if error.response["Error"]["Code"] == "NoSuchKey":
            return None
        raise
    return read_versioned(content, FORMAT, f"s3://{bucket}/{KEY}")
