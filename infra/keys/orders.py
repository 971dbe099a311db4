"""What an operator asks of hosts about their keys, over the channel."""

CERTIFICATES = "/v1/certificates"
TAKE_UP_KEYS = "take-up-keys"
REFRESH_TOKENS = "refresh-tokens"
