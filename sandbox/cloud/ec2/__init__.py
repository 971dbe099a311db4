"""EC2 has too many gaps for one file, so it has one for each kind of thing."""
