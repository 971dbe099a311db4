import os
import sys
from pathlib import Path

from sandbox.plugins.aws.catalog import Catalog
from sandbox.plugins.aws.provider import AwsProvider
from sandbox.plugins.aws.terraform import Terraform
from sandbox.plugins.serving import serve

BINARY = "KUBESPOKE_TERRAFORM_PROVIDER_AWS"


def main() -> None:
    if not os.environ.get("AWS_ENDPOINT_URL"):
        sys.exit(
            "the sandbox's aws plugin never talks to the real AWS, and AWS_ENDPOINT_URL is not "
            "set; run Pulumi through `kubespoke sandbox exec`"
        )
    binary = Path(os.environ.get(BINARY, ""))
    if not binary.is_file():
        sys.exit(f"{BINARY} must name terraform-provider-aws; `kubespoke sandbox exec` sets it")
    terraform = Terraform(binary, os.environ)
    serve(AwsProvider(terraform, Catalog(terraform)))


if __name__ == "__main__":
    main()
