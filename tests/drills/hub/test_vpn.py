import pytest
from cryptography import x509


@pytest.mark.slow
def test_with_the_vpn_off_the_hub_is_unreachable_and_a_revocation_outlasts_it(demo):
    profile = demo.directory / "ada.ovpn"
    demo.operator("kubespoke", "vpn", "issue", "ada", "--output", profile)
    assert "<key>" in profile.read_text()
    demo.operator("kubespoke", "vpn", "revoke", "ada", "--yes")

    with demo.editing({"hub.vpn": False}):
        demo.up("hub")
        demo.run("network")
        for command in (("logs", "demo-beta-etcd-0"), ("kubeconfig", "beta")):
            assert "the hub is unreachable" in demo.operator("kubespoke", *command, succeeds=False)
            assert demo.exit_code == 1

    demo.up("hub")
    demo.wait_until_serving("beta")
    [endpoint] = demo.tagged("client_vpn_endpoints", fleet="demo")
    revoked = demo.aws(
        "ec2",
        "export_client_vpn_client_certificate_revocation_list",
        ClientVpnEndpointId=endpoint["ClientVpnEndpointId"],
    )
    assert len(x509.load_pem_x509_crl(revoked["CertificateRevocationList"].encode())) == 1
