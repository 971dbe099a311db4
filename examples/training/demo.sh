# Runs train.py on two nodes of a sandbox that has examples/training.yaml deployed.
set -eu
here=$(dirname "$0")
operator() { kubespoke sandbox exec -- "$@"; }

# Debian's boto3 is too old to be pointed at the sandbox's AWS, so the image gets kubespoke's.
libraries=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
for name in boto3 botocore dateutil jmespath s3transfer urllib3; do
  set -- "$@" --copy "$libraries/$name:/app/$name"
done
kubespoke sandbox image example.com/train:1 "$@" --copy "$here/train.py:/app/train.py" \
  --package openmpi-bin --package python3-mpi4py --package openssh-client --package openssh-server

operator python -c 'import boto3; boto3.client("s3").create_bucket(Bucket="example-checkpoints")'

name=train-$(date +%H%M%S)
operator kubespoke job submit alpha "$name" --image example.com/train:1 --nodes 2 \
  --service-account trainer --checkpoint "s3://example-checkpoints/runs/$name" \
  --env "AWS_ENDPOINT_URL=$(operator printenv AWS_ENDPOINT_URL)" --env AWS_EC2_METADATA_DISABLED=true \
  -- mpirun --bind-to none python3 /app/train.py
operator kubespoke job logs alpha "$name" --follow
