"""Runs on the operator's machine, and makes one AWS call for each line of JSON that it reads."""

import functools
import json
import sys

import boto3
from botocore.exceptions import ClientError

client = functools.cache(boto3.Session(region_name="us-east-1").client)

for line in sys.stdin:
    service, operation, arguments = json.loads(line)
    try:
        answer = getattr(client(service), operation)(**arguments)
    except ClientError as error:
        answer = {"refused": str(error)}
    print(json.dumps(answer, default=str), flush=True)
