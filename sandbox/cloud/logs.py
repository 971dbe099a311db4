"""A log group's KMS key, which moto takes only at creation."""

from typing import Any

from moto.core.responses import EmptyResult
from moto.logs.responses import LogsResponse

from sandbox.cloud.mending import supply


@supply(LogsResponse)
def associate_kms_key(call: Any) -> EmptyResult:
    group = call.logs_backend.groups[call._get_param("logGroupName")]
    group.kms_key_id = call._get_param("kmsKeyId")
    return EmptyResult()


@supply(LogsResponse)
def disassociate_kms_key(call: Any) -> EmptyResult:
    call.logs_backend.groups[call._get_param("logGroupName")].kms_key_id = None
    return EmptyResult()
