# A cluster on AWS: an on-demand head that trains, and spot GPU workers that the autoscaler adds
# and replaces. This file has not been run on AWS. From the root of the checkout:
#
#     pip install --constraint constraints.txt --editable '.[aws]'
#     ray up docs/cluster-aws.yaml
#
# The instances cost money until `ray down`. The run directory is on EFS and outlives them.
# The nodes have no public address, so run this inside the VPC or over a VPN. docs/cluster.md lists
# the AWS resources to create first, and their placeholders in this file.

cluster_name: kosumi
max_workers: 4

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # connect to private addresses; this does not prevent public ones
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: AMI_ID  # Ubuntu with NVIDIA's driver, and python3.14 with venv
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 100, VolumeType: gp3}}]
      NetworkInterfaces: &private_network
        - DeviceIndex: 0
          AssociatePublicIpAddress: false
          SubnetId: SUBNET_ID
          Groups: [SECURITY_GROUP_ID]  # replaces Ray's default, which opens port 22 to 0.0.0.0/0
  spot_gpu:
    resources: {CPU: 4, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: g5.xlarge
      ImageId: AMI_ID
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 100, VolumeType: gp3}}]
      NetworkInterfaces: *private_network

file_mounts:
  ~/kosumi/source: ./
rsync_exclude: [.git, .venv, /runs, /matches, node_modules, __pycache__, .*_cache]

# These replace the provider's own, which may install a nightly Ray.
setup_commands:
  - python3.14 -m venv ~/kosumi/venv
  - ~/kosumi/venv/bin/python -m pip install --quiet
    --constraint ~/kosumi/source/constraints.txt ~/kosumi/source
  - grep -qsF kosumi/venv ~/.bashrc || echo 'PATH=~/kosumi/venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/kosumi/venv/bin/python -m pip install --quiet
    --constraint ~/kosumi/source/constraints.txt boto3
  - test -x /sbin/mount.nfs4 || { sudo apt-get update &&
    sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y nfs-common; }
worker_setup_commands: []

head_start_ray_commands:
  - kosumi stop --run ~/kosumi/run
  - ray stop
  # Ray deletes the head's disk when it relaunches the head, so the run directory is on EFS. This is
  # a start command because Ray skips the setup commands after a reboot. If it fails, `ray up` exits.
  - mkdir -p ~/kosumi/run && { mountpoint -q ~/kosumi/run ||
    sudo mount -t nfs4 -o nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport
    FILE_SYSTEM_ID.efs.us-east-1.amazonaws.com:/ ~/kosumi/run; }
  - mountpoint ~/kosumi/run && sudo chown "$(id -u):$(id -g)" ~/kosumi/run
  - RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    RAY_ROTATION_MAX_BYTES=10000000 RAY_ROTATION_BACKUP_COUNT=1 RAY_enable_metrics_collection=0
    ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
  # Ray scales by resource requests, not by load. request_gpus includes the head's GPU.
  - setsid --fork nohup kosumi train --run ~/kosumi/run --address auto --set farm.request_gpus=5
    < /dev/null > ~/kosumi/console.log 2>&1; sleep 1

worker_start_ray_commands:
  - ray stop
  - RAY_ROTATION_MAX_BYTES=10000000 RAY_ROTATION_BACKUP_COUNT=1 RAY_enable_metrics_collection=0
    ray start --address=$RAY_HEAD_IP:6379
