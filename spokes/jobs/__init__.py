"""Training jobs: gangs of whole-node pods, under MPI or torchrun."""
