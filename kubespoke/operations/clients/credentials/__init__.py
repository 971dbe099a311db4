"""kubectl's credential plugin. It runs before every kubectl, so a cache hit imports no AWS SDK."""
