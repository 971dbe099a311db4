"""The issuer: trades proof of an AWS identity for a short-lived Kubernetes certificate."""
