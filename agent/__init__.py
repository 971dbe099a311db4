"""What runs on hosts. User data starts `bootstrap.py`, which starts one role of this package."""
