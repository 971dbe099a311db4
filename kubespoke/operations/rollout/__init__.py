"""`kubespoke rollout`: the fleet file, applied wave by wave behind health gates.

`waves`, `turn` and `gate` decide, and reach the world only through `seams`. `live` is the world.
"""
