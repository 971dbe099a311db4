"""A project's `__main__.py`, which installs a Helm chart of its own with each cluster's add-ons."""

import pulumi_kubernetes as kubernetes

import kubespoke

stack = kubespoke.deploy()

if stack.kind == "addons":
    kubernetes.helm.v3.Release(
        "greeter",
        name="greeter",
        chart="./greeter",  # or a chart's name, with `repository_opts` and `version`
        namespace="greeter",
        create_namespace=True,
        values={"greeting": f"hello from {stack.cluster}"},
        opts=stack.options,
    )
