"""`kubespoke scale`: resizing a pool and replacing its nodes, at a pace that the API can take."""
