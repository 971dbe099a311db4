"""kubespoke: very large Kubernetes clusters for ML training on AWS, with Pulumi."""
