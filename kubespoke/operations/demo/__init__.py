"""`kubespoke sandbox demo`: deploys a whole fleet with plain commands, and checks it."""
