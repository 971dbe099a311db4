# Two teams' quotas in a GPU pool that follows their work. `kubespoke sandbox up --build` boots it.
name: teams
region: us-east-1
zones: [us-east-1a, us-east-1b, us-east-1c]
hub: {cidr: 10.0.0.0/20, vpn_cidr: 10.2.0.0/22}
spokes_cidr: 10.64.0.0/10

clusters:
  alpha:
    kubernetes: "1.37.3"
    image: ami-0123456789abcdef0
    timers: fast
    cidr: 10.64.0.0/16
    max_nodes: 50
    control_plane: {api_servers: 1, etcd_members: 1, events_etcd_members: 1}
    access:
      arn:aws:iam::123456789012:role/Vision: [vision]
      arn:aws:iam::123456789012:role/Speech: [speech]
    groups:
      vision: {namespaces: [vision], quota: {gpu: 2}}
      speech: {namespaces: [speech], quota: {gpu: 1}}
    pools:
      # For CoreDNS and Kueue.
      system: {instance_type: m7i.xlarge, zone: us-east-1a, cidr: 10.64.16.0/22, min: 1, max: 2, prefixes: 2}
      gpu:
        instance_type: p5.48xlarge
        image: ami-0fedcba9876543210
        zone: us-east-1a
        cidr: 10.64.32.0/22
        max: 4
        spares: 1
        autoscale: {idle: 1m}
