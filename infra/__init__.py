"""Shared ground: the fleet file, pure plans, the release and common Pulumi parts."""
