"""AWS Client VPN, by which people get in. It knows no cluster, so adding one resets no session."""

from collections.abc import Mapping
from typing import cast

import pulumi
import pulumi_aws as aws
from pulumi_aws import ec2clientvpn as client_vpn

from infra.aws.account import Account
from infra.aws.component import Component
from infra.errors import KubespokeError
from infra.plan.hub import HubPlan, VpnPlan
from infra.plan.names import HubNames


class Vpn(Component):
    def __init__(
        self,
        name: str,
        plan: HubPlan,
        vpn: VpnPlan,
        account: Account,
        *,
        vpc_id: pulumi.Input[str],
        subnet_ids: Mapping[str, pulumi.Input[str]],
        log_group: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Vpn", name, opts)
        spokes, certificate = str(plan.spokes_cidr), _certificate(plan, account)
        endpoint = client_vpn.Endpoint(
            name,
            description=f"kubespoke fleet {plan.fleet}",
            client_cidr_block=str(vpn.client_cidr),
            server_certificate_arn=certificate,
            authentication_options=[_authentication(vpn, certificate)],
            connection_log_options={"enabled": True, "cloudwatch_log_group": log_group},
            split_tunnel=True,
            vpc_id=vpc_id,
            security_group_ids=[self._security_group(name, plan, vpc_id)],
            tags=plan.names.tags("vpn"),
            # An access subnet has room for one endpoint, and `kubespoke vpn` looks for one.
            opts=self.child(delete_before_replace=True),
        )
        self.endpoint_id = endpoint.id
        if not vpn.saml_provider:
            # A new endpoint takes no connection until it has a subnet, and gets none until it
            # knows who is revoked.
            self.endpoint_id = endpoint.id.apply(
                lambda id_: _with_revocations(id_, plan.names, account)
            )
            client_vpn.AuthorizationRule(
                name,
                client_vpn_endpoint_id=self.endpoint_id,
                target_network_cidr=spokes,
                authorize_all_groups=True,
                opts=self.child(),
            )
        for zone, subnet_id in subnet_ids.items():
            association = client_vpn.NetworkAssociation(
                f"{name}-{zone}",
                client_vpn_endpoint_id=self.endpoint_id,
                subnet_id=subnet_id,
                opts=self.child(),
            )
            # A client lands in any one subnet, and has only that subnet's routes.
            client_vpn.Route(
                f"{name}-{zone}-to-spokes",
                client_vpn_endpoint_id=self.endpoint_id,
                destination_cidr_block=spokes,
                target_vpc_subnet_id=association.subnet_id,
                # It can be held up by another zone's association, which may take far longer than
                # the provider allows a route.
                opts=self.child(custom_timeouts=pulumi.CustomTimeouts(create="30m", delete="30m")),
            )
        self.register_outputs({"endpoint_id": self.endpoint_id})

    def _security_group(
        self, name: str, plan: HubPlan, vpc_id: pulumi.Input[str]
    ) -> pulumi.Output[str]:
        """With no ingress rule, no spoke can open a connection to anyone's laptop."""
        group = aws.ec2.SecurityGroup(
            name,
            name=plan.names.vpn_group,
            description="Managed by kubespoke",
            vpc_id=vpc_id,
            tags=plan.names.tags("vpn"),
            opts=self.child(),
        )
        aws.vpc.SecurityGroupEgressRule(
            f"{name}-to-spokes",
            security_group_id=group.id,
            ip_protocol="-1",
            cidr_ipv4=str(plan.spokes_cidr),
            description="People reach the spokes",
            opts=self.child(),
        )
        return group.id


def _certificate(plan: HubPlan, account: Account) -> pulumi.Input[str]:
    if not pulumi.runtime.is_dry_run():
        return account.prepare_vpn(plan.names, plan.rules)
    known = account.vpn_certificate(plan.names)
    return known or pulumi.Output.from_input(cast(str, pulumi.UNKNOWN))


def _authentication(
    vpn: VpnPlan, certificate: pulumi.Input[str]
) -> client_vpn.EndpointAuthenticationOptionArgsDict:
    if vpn.saml_provider:
        return {"type": "federated-authentication", "saml_provider_arn": vpn.saml_provider}
    # One CA signs both ends, so the endpoint's own chain is the one that people's must lead to.
    return {"type": "certificate-authentication", "root_certificate_chain_arn": certificate}


def _with_revocations(endpoint_id: str, names: HubNames, account: Account) -> str:
    if not pulumi.runtime.is_dry_run():
        try:
            account.enforce_revocations(names, endpoint_id)
        except KubespokeError as error:
            raise pulumi.RunError(str(error)) from None
    return endpoint_id
