"""Who can reach whom in a live account.

`reader` takes a `Snapshot` of the account, and `analysis` works on that alone. Neither assumes
that the programs built what is there.
"""
