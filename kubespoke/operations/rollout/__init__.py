"""`kubespoke rollout`: the fleet file, applied wave by wave behind health gates.

`waves`, `update`, `gate` and `rollback` decide, and reach the fleet only through `interfaces`.
The `live` modules implement those.
"""
