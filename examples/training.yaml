# One small cluster for training jobs. `make demo FLEET=examples/training.yaml` also runs one.
name: demo
region: us-east-1
zones: [us-east-1a, us-east-1b, us-east-1c]
hub: {cidr: 10.0.0.0/20, vpn_cidr: 10.2.0.0/22}
spokes_cidr: 10.64.0.0/10

clusters:
  alpha:
    kubernetes: "1.34.3"
    image: ami-0123456789abcdef0
    binaries: packaged
    timers: fast
    gang_scheduling: true  # its scheduler is built once, which takes a few minutes
    cidr: 10.64.0.0/16
    max_nodes: 510
    control_plane: {api_servers: 1, etcd_members: 1, events_etcd_members: 1}
    pod_roles:
      default/trainer: {write: ["s3://example-checkpoints/runs"]}
    pools:
      work: {instance_type: m7i.xlarge, zone: us-east-1a, cidr: 10.64.16.0/22, min: 2, max: 4}
      # Empty. `kubespoke sandbox nodes alpha 64 --pool gpu` fills it with simulated nodes.
      gpu: {instance_type: p5.48xlarge, zone: us-east-1a, cidr: 10.64.128.0/18, min: 0, max: 500}
