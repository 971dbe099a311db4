"""The base of kubespoke's components."""

from typing import Any

import pulumi


class Component(pulumi.ComponentResource):
    def __init__(
        self,
        kind: str,
        name: str,
        opts: pulumi.ResourceOptions | None,
        shown: pulumi.Inputs | None = None,
    ) -> None:
        """`shown` becomes the component's inputs, whose changes a preview displays."""
        super().__init__(f"kubespoke:index:{kind}", name, shown, opts)

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, **options)
