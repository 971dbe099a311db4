"""The parts of Linux that hosts are made of."""
