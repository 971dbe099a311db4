"""A cluster's keys: how they are made, where they are kept, and what they sign."""
