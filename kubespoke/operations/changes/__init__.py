"""What an update would do, in an operator's terms.

`steps` holds what Pulumi's preview said, and `explain` turns that into effects. Both are pure.
`preview` asks the engine and the account.
"""
