"""Training jobs: gangs of whole-node pods that reach each other over SSH."""
