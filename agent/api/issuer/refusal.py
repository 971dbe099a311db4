class RefusalError(Exception):
    """Why a caller gets no certificate. `reason` is for programs, and `message` names the fix."""

    def __init__(self, status: int, reason: str, message: str, *, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after
