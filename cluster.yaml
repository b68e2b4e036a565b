# A cluster of machines that you own. Set the addresses and the SSH user, then, in this directory:
#
#     ray up cluster.yaml
#
# It installs this checkout on every node, starts Ray, and starts or resumes training. The nodes
# must be on a private network: see docs/cluster.md.

cluster_name: kosumi

provider:
  head_ip: HEAD_ADDRESS  # holds the run directory
  worker_ips: [WORKER_ADDRESS]
  # Ray's `local` provider, without its state file on the launching machine.
  type: external
  module: kosumi.farm.node_provider.StatelessNodeProvider
  stop_command: kosumi stop --run ~/kosumi/run  # `ray down` runs it on the head, before `ray stop`

auth:
  ssh_user: SSH_USER
  # Ray copies this key to the head, which logs in to the workers with it. Use it for nothing else.
  #     ssh-keygen -t ed25519 -N '' -f ~/.ssh/kosumi_cluster
  #     ssh-copy-id -i ~/.ssh/kosumi_cluster SSH_USER@ADDRESS  # for each node
  ssh_private_key: ~/.ssh/kosumi_cluster

auth_mode: token

# Ray requires these three keys with an external provider.
max_workers: 10000  # reduced to the length of worker_ips
head_setup_commands: []
worker_setup_commands: []

file_mounts:
  ~/kosumi/source: ./
rsync_exclude: [.git, .venv, /runs, /matches, node_modules, __pycache__, .*_cache]

setup_commands:
  - python3.14 -m venv ~/kosumi/venv
  - ~/kosumi/venv/bin/python -m pip install --quiet
    --constraint ~/kosumi/source/constraints.txt ~/kosumi/source
  # Ray runs every command in a fresh shell that reads ~/.bashrc.
  - grep -qsF kosumi/venv ~/.bashrc || echo 'PATH=~/kosumi/venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - kosumi stop --run ~/kosumi/run
  - ray stop
  - RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_enable_autoscaler_v2=0
    RAY_ROTATION_MAX_BYTES=10000000 RAY_ROTATION_BACKUP_COUNT=1 RAY_enable_metrics_collection=0
    ray start --head --port=6379 --include-dashboard=false
    --node-ip-address="$(echo $SSH_CONNECTION | cut -d' ' -f3)"
    --autoscaling-config=~/ray_bootstrap_config.yaml
  # The run's settings go on this line. The default preset follows from the head's hardware, as the
  # workers join later: if only they have GPUs, add --set farm.learner_device=cuda.
  - setsid --fork nohup kosumi train --run ~/kosumi/run --address auto
    < /dev/null > ~/kosumi/console.log 2>&1; sleep 1

worker_start_ray_commands:
  - ray stop
  - RAY_ROTATION_MAX_BYTES=10000000 RAY_ROTATION_BACKUP_COUNT=1 RAY_enable_metrics_collection=0
    ray start --address=$RAY_HEAD_IP:6379
    --node-ip-address="$(echo $SSH_CONNECTION | cut -d' ' -f3)"
