"""STS, the one service here that checks who is calling."""
