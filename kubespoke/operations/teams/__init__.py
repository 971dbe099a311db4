"""Who has the GPUs now, who has had them, and how a new person gets in."""
