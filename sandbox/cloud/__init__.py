"""The emulated AWS account: moto, with its gaps mended in a file for each service."""
