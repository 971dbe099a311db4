"""`pulumi-resource-aws`: like the official plugin, a wrapper around terraform-provider-aws."""
