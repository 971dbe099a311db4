"""STS, which hands out sessions of roles."""
