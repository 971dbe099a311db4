import pytest

from infra.errors import KubespokeError
from infra.plan.company import CompanyRules
from tests.fleets import plan_of


def test_a_credential_is_stored_once_and_one_that_is_being_deleted_is_reported(account):
    names, secrets = plan_of("alpha").names, account.session.client("secretsmanager")
    name = f"{names.secret_prefix}receivers/{'0' * 32}"
    for _ in range(2):
        account.store_credentials(names, {name: "hunter2"}, CompanyRules())
    assert secrets.get_secret_value(SecretId=name)["SecretString"] == "hunter2"
    secrets.delete_secret(SecretId=name)
    with pytest.raises(KubespokeError, match=f"restore-secret --secret-id {name}"):
        account.store_credentials(names, {name: "hunter2"}, CompanyRules())
