import kubespoke

kubespoke.deploy()
