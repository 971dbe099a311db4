"""What an update would do, in an operator's terms.

`steps` holds what Pulumi's preview said, and `explain` turns that into effects. `losses` compares
the settings. All three are pure, and `preview` asks the engine and the account.
"""
