# Process 1 of each of a job's pods. It starts and stops the job's command, "$@", for each attempt.
#
# The node writes the job controller's order, and the members' addresses, into $run. The names of
# the files that this script makes there are its answers.
set -u
given=/etc/kubespoke-job
run=/run/kubespoke-job
rank=$KUBESPOKE_NODE_RANK

fail() {
  echo "$1" | tee /dev/termination-log
  exit 127
}

nap() { sleep 0.2 2>/dev/null || [ $? -gt 128 ] || sleep 1; }
alive() { kill -0 "$1" 2>/dev/null; }
is_rank() { tr '\0' '\n' <"/proc/$1/environ" | grep -qE '^(OMPI_COMM_WORLD_RANK|PMI_RANK)='; }

read_order() {
  order= attempt= grace=
  [ ! -e $run/order ] || read -r order attempt grace <$run/order
}

# For a process, or with -1 for all, while the grace period lasts. The kubelet times a pod's own.
await() {
  while alive "$1"; do
    read_order
    [ "$order" != stop ] || allowed=$grace
    [ -z "$allowed" ] || [ $(($(date +%s) - began)) -lt "$allowed" ] || return
    nap
  done
}

stop() {
  began=$(date +%s) allowed=$grace
  [ -n "$ending$allowed" ] || allowed=5 # it has missed the order to stop
  # mpirun kills its ranks a second after a SIGTERM. So they get it first, to write a checkpoint.
  launchers=
  for process in /proc/[0-9]*; do
    is_rank "${process#/proc/}" || continue
    parent=$(sed -n 's/^PPid:[[:space:]]*//p' "$process/status") && ! is_rank "$parent" || continue
    kill "${process#/proc/}" && [ "$parent" = 1 ] || launchers="$launchers $parent"
  done
  for launcher in $launchers; do await "$launcher"; done
  [ -z "$command" ] || { kill "$command" && await "$command"; }
  kill -TERM -1 && await -1
  kill -KILL -1
  command= running=
} 2>/dev/null

prepare_ssh() {
  for needed in ssh sshd; do
    PATH=$PATH:/usr/sbin command -v $needed >/dev/null ||
      fail "the image has no $needed; install openssh-client and openssh-server"
  done
  # SSH refuses a key that others may read.
  (umask 077 && cat $given/host >$run/host && cat $given/user >$run/user)
  echo "member $(cat $given/host.pub)" >$run/known_hosts
  # sshd turns away even a key if the password is locked with `!`. None matches `*` either.
  [ ! -w /etc/shadow ] || sed -i "s/^\($(id -un)\):![^:]*:/\1:*:/" /etc/shadow
  mkdir -p /run/sshd 2>/dev/null # only root needs it
}

# Each attempt has its own ports, so that nobody joins a member that is still in the last one.
serve_ssh() {
  port=$((2222 + offset))
  (umask 022 && cat >$run/ssh_config) <<END
Host $KUBESPOKE_JOB-* ${KUBESPOKE_ADDRESS%%.*}.* localhost
  Port $port
  ConnectionAttempts 3600
  IdentityFile $run/user
  IdentitiesOnly yes
  BatchMode yes
  HostKeyAlias member
  CheckHostIP no
  UserKnownHostsFile $run/known_hosts
END
  # Processes that start over SSH get the container's environment, as the command does.
  (umask 077 && {
    export -p
    echo 'cd "$PWD"; exec "${SHELL:-/bin/sh}" -c "${SSH_ORIGINAL_COMMAND:-exec sh}"'
  } >$run/session)
  "$(PATH=$PATH:/usr/sbin command -v sshd)" -D -e -f /dev/null -p $port -h $run/host \
    -o AuthorizedKeysFile=$given/user.pub -o StrictModes=no -o AuthenticationMethods=publickey \
    -o "ForceCommand=/bin/sh $run/session" -o PidFile=none -o LogLevel=ERROR -o MaxStartups=1000 &
}

start() {
  # The last attempt's processes free their GPUs as they end.
  for _ in $(seq 150); do alive -1 && nap || break; done
  running=$attempt offset=$(((attempt - 1) % 100))
  rm -f $run/stopped-$running $run/exited-$running-* # a restore of etcd can bring a number back
  echo "[kubespoke: attempt $running]"
  : >$run/started-$running
  export KUBESPOKE_ATTEMPT=$running
  # The default place follows the pool's filesystems. Checkpoints that exist stay where they are.
  for place in ${KUBESPOKE_CHECKPOINT_PLACES:-}; do
    [ ! -d "$place" ] || { export KUBESPOKE_CHECKPOINT="$place" && break; }
  done
  case $rank:${KUBESPOKE_CHECKPOINT:-} in 0:/*) mkdir -p "$KUBESPOKE_CHECKPOINT" ;; esac
  if [ "$KUBESPOKE_LAUNCHER" = torchrun ]; then
    export PET_MASTER_PORT=$((first_port + offset)) MASTER_PORT=$((first_port + offset))
  else
    sed "s/\$/ slots=$KUBESPOKE_SLOTS/" $run/hosts >"$KUBESPOKE_HOSTFILE"
    serve_ssh
    [ "$rank" = 0 ] || { command=$! && return; }
  fi
  "$@" &
  command=$!
}

command= running= ending= first_port=${PET_MASTER_PORT:-29500}
trap 'ending=yes' TERM

# The kubelet restarts a container that ends, but what follows is the job controller's to decide.
if [ -e $run/used ]; then
  until [ -n "$ending" ]; do sleep 3600 & wait; done
  exit 143
fi
: >$run/used
[ "$KUBESPOKE_LAUNCHER" = torchrun ] || prepare_ssh

while :; do
  read_order
  if [ -n "$ending" ] || [ "$order" = stop ] || [ "$attempt" != "$running" ]; then
    [ -z "$running" ] || stop
    read_order
    [ "$order" != stop ] || [ -e $run/stopped-$attempt ] || : >$run/stopped-$attempt
    [ -z "$ending" ] || exit 143
    # A pod whose rank has gone to another must not run again.
    [ "$order" != run ] || [ "$(sed -n "$((rank + 1))p" $run/hosts)" != "$KUBESPOKE_ADDRESS" ] ||
      start "$@"
  elif [ -n "$command" ] && ! alive "$command"; then
    wait "$command"
    : >$run/exited-$running-$?
    command=
  fi
  nap
done
