"""Stands in for Pulumi's `kubernetes` plugin, with server-side apply."""
