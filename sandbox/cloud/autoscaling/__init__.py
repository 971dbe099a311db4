"""Auto Scaling.

`model`, `member`, `refresh` and `group` are a state machine that is told the time and knows nothing
of moto. `backend` joins it to the account, and the other files answer the API's calls.
"""
