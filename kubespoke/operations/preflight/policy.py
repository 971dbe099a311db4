"""The IAM policy with which an operator deploys, runs and removes a fleet."""

from typing import Any

from control_plane.policies import DISK_KEY_ACTIONS
from infra.fleet import Fleet
from infra.plan.names import aws_name, partition_of

BY_RESOURCE = {
    "autoscaling.Group": """
        autoscaling:CreateAutoScalingGroup UpdateAutoScalingGroup DeleteAutoScalingGroup
        CreateOrUpdateTags DeleteTags SuspendProcesses ResumeProcesses SetInstanceProtection
        *LoadBalancerTargetGroups *InstanceRefresh *LifecycleHook
        ec2:RunInstances iam:PassRole CreateServiceLinkedRole""",
    "cloudfront.Distribution": "cloudfront:*Distribution ListTagsForResource *agResource",
    "cloudfront.OriginAccessControl": "cloudfront:*OriginAccessControl",
    "cloudwatch.LogGroup": """
        logs:CreateLogGroup DeleteLogGroup PutRetentionPolicy ListTagsForResource TagResource
        UntagResource *sociateKmsKey""",
    "cloudwatch.MetricAlarm": """
        cloudwatch:PutMetricAlarm DeleteAlarms ListTagsForResource TagResource UntagResource""",
    "ebs.Volume": "ec2:CreateVolume ModifyVolume DeleteVolume",
    "ec2.DefaultSecurityGroup": "ec2:RevokeSecurityGroup*",
    "ec2.Eip": "ec2:AllocateAddress DisassociateAddress ReleaseAddress",
    "ec2.Instance": """
        ec2:RunInstances StopInstances StartInstances TerminateInstances ModifyInstance*
        iam:PassRole""",
    "ec2.InternetGateway": "ec2:*InternetGateway",
    "ec2.LaunchTemplate": "ec2:*LaunchTemplate CreateLaunchTemplateVersion",
    "ec2.NatGateway": "ec2:*NatGateway",
    "ec2.NetworkInterface": "ec2:*NetworkInterface ModifyNetworkInterfaceAttribute",
    "ec2.PlacementGroup": "ec2:*PlacementGroup",
    "ec2.Route": "ec2:CreateRoute ReplaceRoute DeleteRoute",
    "ec2.RouteTable": "ec2:CreateRouteTable DeleteRouteTable",
    "ec2.RouteTableAssociation": """
        ec2:AssociateRouteTable DisassociateRouteTable ReplaceRouteTableAssociation""",
    "ec2.SecurityGroup": "ec2:CreateSecurityGroup DeleteSecurityGroup RevokeSecurityGroup*",
    "ec2.Subnet": "ec2:CreateSubnet ModifySubnetAttribute DeleteSubnet",
    "ec2.SubnetCidrReservation": "ec2:*SubnetCidrReservation*",
    "ec2.Vpc": "ec2:CreateVpc ModifyVpcAttribute DeleteVpc",
    "ec2.VpcEndpoint": "ec2:CreateVpcEndpoint DeleteVpcEndpoints",
    "ec2.VpcEndpointRouteTableAssociation": "ec2:ModifyVpcEndpoint",
    "ec2.VpcIpv4CidrBlockAssociation": "ec2:*VpcCidrBlock",
    "ec2clientvpn.AuthorizationRule": "ec2:*ClientVpnIngress",
    "ec2clientvpn.Endpoint": "ec2:*ClientVpnEndpoint iam:CreateServiceLinkedRole",
    "ec2clientvpn.NetworkAssociation": "ec2:*ClientVpnTargetNetwork",
    "ec2clientvpn.Route": "ec2:*ClientVpnRoute",
    "ec2transitgateway.Route": "ec2:*TransitGatewayRoute SearchTransitGatewayRoutes",
    "ec2transitgateway.RouteTable": "ec2:*TransitGatewayRouteTable",
    "ec2transitgateway.RouteTableAssociation": """
        ec2:*TransitGatewayRouteTable GetTransitGatewayRouteTableAssociations""",
    "ec2transitgateway.RouteTablePropagation": "ec2:*TransitGatewayRouteTablePropagation*",
    "ec2transitgateway.TransitGateway": "ec2:*TransitGateway",
    "ec2transitgateway.VpcAttachment": """
        ec2:*TransitGatewayVpcAttachment iam:CreateServiceLinkedRole""",
    "efs.MountTarget": "elasticfilesystem:*MountTarget* ec2:*NetworkInterface",
    "iam.InstanceProfile": "iam:*InstanceProfile PassRole",
    "iam.OpenIdConnectProvider": "iam:*OpenIDConnectProvider",
    "iam.Role": """
        iam:CreateRole GetRole DeleteRole TagRole UntagRole UpdateAssumeRolePolicy
        ListRolePolicies ListAttachedRolePolicies ListInstanceProfilesForRole
        *RolePermissionsBoundary""",
    "iam.RolePolicy": "iam:PutRolePolicy GetRolePolicy DeleteRolePolicy",
    "iam.RolePolicyAttachment": "iam:AttachRolePolicy DetachRolePolicy",
    "lb.Listener": "elasticloadbalancing:*Listener ModifyListenerAttributes",
    "lb.LoadBalancer": """
        elasticloadbalancing:*LoadBalancer ModifyLoadBalancerAttributes SetSecurityGroups
        SetSubnets AddTags RemoveTags ec2:GetSecurityGroupsForVpc iam:CreateServiceLinkedRole""",
    "lb.TargetGroup": "elasticloadbalancing:*TargetGroup ModifyTargetGroupAttributes",
    # The provider reads every setting that a bucket can have, and empties it before it goes.
    "s3.Bucket": """
        s3:CreateBucket DeleteBucket GetBucket* Get*Configuration ListBucket* PutBucketTagging
        ListTagsForResource TagResource UntagResource DeleteObject DeleteObjectVersion""",
    "s3.BucketObjectv2": "s3:GetObject PutObject DeleteObject *ObjectTagging",
    "s3.BucketPolicy": "s3:PutBucketPolicy DeleteBucketPolicy",
    "s3.BucketPublicAccessBlock": "s3:PutBucketPublicAccessBlock",
    "s3.BucketServerSideEncryptionConfiguration": "s3:PutEncryptionConfiguration",
    "sns.Topic": """
        sns:CreateTopic DeleteTopic *TopicAttributes ListTagsForResource TagResource
        UntagResource""",
    "vpc.SecurityGroupEgressRule": "ec2:*SecurityGroupEgress ModifySecurityGroupRules",
    "vpc.SecurityGroupIngressRule": "ec2:*SecurityGroupIngress ModifySecurityGroupRules",
}
"""For the provider to make, read, change and delete each type. A service's prefix carries on."""

BY_PURPOSE = {
    "tags": "ec2:CreateTags DeleteTags",
    "releases, backups, logs and locks": """
        s3:GetObject PutObject AbortMultipartUpload CreateBucket PutBucketVersioning
        PutEncryptionConfiguration PutLifecycleConfiguration""",
    "keys": "secretsmanager:CreateSecret GetSecretValue PutSecretValue TagResource UpdateSecret",
    "vpn": """
        acm:ImportCertificate AddTagsToCertificate GetCertificate ListCertificates
        ec2:ExportClientVpnClient* ImportClientVpnClientCertificateRevocationList
        TerminateClientVpnConnections""",
    "scale": "autoscaling:SetDesiredCapacity TerminateInstanceInAutoScalingGroup",
    "restore": "ec2:CreateSnapshot",
    "status": "ec2:GetConsoleOutput",
    "alerts": "sns:Subscribe GetSubscriptionAttributes ListSubscriptionsByTopic Unsubscribe",
    "destroy": "secretsmanager:DescribeSecret",
    "verify": "ec2:SearchTransitGatewayRoutes GetManagedPrefixListEntries",
    "init": "ssm:GetParameter",
    "preflight": """
        servicequotas:GetServiceQuota GetAWSDefaultServiceQuota s3:GetAccountPublicAccessBlock
        ec2:GetEbsDefaultKmsKeyId kms:DescribeKey GetKeyPolicy ListGrants
        fsx:DescribeFileSystems""",
}
"""For the commands, and for what the programs do outside Pulumi."""

DESCRIBED = (
    "autoscaling",
    "cloudwatch",
    "ec2",
    "elasticfilesystem",
    "elasticloadbalancing",
    "logs",
)

_LINKED_SERVICES = ("autoscaling", "clientvpn", "elasticloadbalancing", "spot", "transitgateway")


def operator_actions() -> list[str]:
    actions = {f"{service}:Describe*" for service in DESCRIBED}
    for words in (*BY_RESOURCE.values(), *BY_PURPOSE.values()):
        service = ""
        for word in words.split():
            named, _, action = word.rpartition(":")
            service = named or service
            actions.add(f"{service}:{action}")
    return sorted(actions)


def operator_policy(fleet: Fleet) -> dict[str, Any]:
    """Keys, buckets and roles are held to the fleet's names, and all else to its region."""
    arn, account = f"arn:{partition_of(fleet.region)}", fleet.account or "*"
    ours = aws_name("bucket", fleet.name, "*").partition("*")[0] + "*"
    secrets = f"kubespoke/{fleet.name}/*"
    linked = [f"{service}.amazonaws.com" for service in _LINKED_SERVICES]
    iam, paths = f"{arn}:iam::{account}", sorted({"/", fleet.iam.path})  # earlier roles keep theirs
    # Each action goes to the first scope whose name begins it.
    scopes: dict[str, dict[str, Any]] = {
        "iam:CreateServiceLinkedRole": {
            "Resource": "*",
            "Condition": {"StringEquals": {"iam:AWSServiceName": linked}},
        },
        "iam:": {
            "Resource": [
                *(
                    f"{iam}:{kind}{path}{ours}"
                    for kind in ("role", "instance-profile")
                    for path in paths
                ),
                *(f"{iam}:oidc-provider/{host}" for host in (ours, "*.cloudfront.net")),
            ]
        },
        "cloudfront:": {"Resource": "*"},
        "s3:GetAccountPublicAccessBlock": {"Resource": "*"},
        "s3:": {"Resource": f"{arn}:s3:::{ours}"},
        "secretsmanager:": {
            "Resource": f"{arn}:secretsmanager:{fleet.region}:{account}:secret:{secrets}"
        },
        "ssm:": {"Resource": f"{arn}:ssm:{fleet.region}::parameter/aws/service/debian/*"},
        "": {"Resource": "*", "Condition": {"StringEquals": {"aws:RequestedRegion": fleet.region}}},
    }
    actions: dict[str, list[str]] = {start: [] for start in scopes}
    for action in operator_actions():
        actions[next(filter(action.startswith, scopes))].append(action)
    statements = [
        {"Effect": "Allow", "Action": actions[start], **scopes[start]} for start in scopes
    ]
    for_ec2 = {"StringEquals": {"kms:ViaService": f"ec2.{fleet.region}.amazonaws.com"}}
    statements.append(
        {"Effect": "Allow", "Action": [*DISK_KEY_ACTIONS], "Resource": "*", "Condition": for_ec2}
    )
    if fleet.kms_key:
        using = ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
        statements.append({"Effect": "Allow", "Action": using, "Resource": fleet.kms_key})
    return {"Version": "2012-10-17", "Statement": statements}
