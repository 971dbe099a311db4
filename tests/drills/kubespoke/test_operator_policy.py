"""A fleet's whole life, as a user who has only what `preflight --policy` prints."""

import json

import pytest

pytestmark = pytest.mark.slow


def test_the_printed_policy_is_enough_to_deploy_change_and_destroy(empty):
    pod_roles = {
        "ml/a": {
            "read": ["s3://data"],
            "policies": ["arn:aws:iam::aws:policy/AmazonEC2ReadOnlyAccess"],
        }
    }
    edits = {
        "account": "123456789012",
        "clusters.alpha": None,
        "clusters.beta.pod_roles": pod_roles,
    }
    with empty.editing(edits):
        empty.run("up", "--no-hosts", "--no-deploy", "-f", empty.fleet)
        policy = json.dumps(
            json.loads(empty.operator("kubespoke", "preflight", "--policy")), separators=",:"
        )
        arn = empty.aws("iam", "create_policy", PolicyName="p", PolicyDocument=policy)["Policy"][
            "Arn"
        ]
        empty.aws("iam", "create_user", UserName="ada")
        empty.aws("iam", "attach_user_policy", UserName="ada", PolicyArn=arn)
        key = empty.aws("iam", "create_access_key", UserName="ada")["AccessKey"]
        keys = "AWS_ACCESS_KEY_ID={AccessKeyId} AWS_SECRET_ACCESS_KEY={SecretAccessKey}"

        def ada(command, **options):
            return empty.operator("env", *keys.format(**key).split(), *command.split(), **options)

        for stack in ("hub", "beta"):
            ada(f"pulumi stack init {stack}")
            ada(f"pulumi up -s {stack} --yes --skip-preview")
        report = ada("kubespoke preflight --json", succeeds=None)
        checks = json.loads(report)["checks"]
        assert [
            each for each in checks if each["result"] != "ok" and each["check"] != "quota"
        ] == []
        ada(f"kubespoke kubeconfig beta --break-glass -o {empty.directory}/kubeconfig")
        change = {"clusters.beta.image": "ami-0fedcba9876543210", "clusters.beta.pools.work.max": 5}
        with empty.editing(change, empty.fleet):
            ada("pulumi up -s beta --refresh --yes --skip-preview")
        for stack in ("beta", "hub"):
            ada(f"pulumi state unprotect --all --yes -s {stack}")
            ada(f"pulumi destroy -s {stack} --yes --skip-preview")
    # The provider passes over some denials in silence.
    assert " denied " not in (empty.state / "logs/cloud.log").read_text()
