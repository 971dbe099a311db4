from types import SimpleNamespace
from unittest import mock

from sandbox.plugins.aws.catalog import Catalog


def test_the_provider_is_asked_for_its_schemas_once(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path / "cache"))
    (binary := tmp_path / "provider").touch()
    empty = SimpleNamespace(block=SimpleNamespace(attributes=[], block_types=[]))
    reply = SimpleNamespace(
        diagnostics=[], provider=empty, resource_schemas={"aws_vpc": empty}, data_source_schemas={}
    )
    terraform = mock.Mock(binary=binary, call=mock.Mock(return_value=reply))
    for catalog in (Catalog(terraform), Catalog(terraform)):
        assert catalog.resource("aws:ec2/vpc:Vpc").name == "aws_vpc"
    terraform.call.assert_called_once_with("GetSchema")
