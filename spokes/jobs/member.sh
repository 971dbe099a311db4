# Process 1 of each of a job's pods. All serve SSH; the first then runs the job's command, "$@".
set -eu
given=/etc/kubespoke-job
run=/run/kubespoke-job

is_rank() { tr '\0' '\n' <"/proc/$1/environ" | grep -qE '^(OMPI_COMM_WORLD_RANK|PMI_RANK)='; }

# A launcher that gets SIGTERM kills its ranks a second later. So they get it first, and have the
# pod's whole grace period to write a checkpoint.
stop() {
  launchers=
  for process in /proc/[0-9]*; do
    is_rank "${process#/proc/}" || continue
    parent=$(sed -n 's/^PPid:[[:space:]]*//p' "$process/status") && ! is_rank "$parent" || continue
    kill "${process#/proc/}" && [ "$parent" = 1 ] || launchers="$launchers $parent"
  done
  for launcher in $launchers; do
    while kill -0 "$launcher"; do sleep 1; done
  done
  kill "${command:-$sshd}" && wait "${command:-$sshd}"
  exit 143 # not 0, whatever the command makes of the signal: that would pass for success
} 2>/dev/null
trap 'set +e; stop' TERM

# The kubelet restarts a container that ends, but what follows is the job controller's to decide.
if [ -e $run/started ]; then
  trap 'exit 143' TERM
  while :; do sleep 3600 & wait; done
fi
: >$run/started

for needed in ssh sshd; do
  PATH=$PATH:/usr/sbin command -v $needed >/dev/null || {
    echo "the image has no $needed; install openssh-client and openssh-server" |
      tee /dev/termination-log
    exit 127
  }
done

# SSH refuses a key that others may read.
(umask 077 && cat $given/host >$run/host && cat $given/user >$run/user)
echo "member $(cat $given/host.pub)" >$run/known_hosts

# On PATH, it serves every launcher, and leaves the home directory as the image has it.
mkdir $run/bin
cat >$run/bin/ssh <<END
#!/bin/sh
exec $(command -v ssh) -p 2222 -i $run/user -o IdentitiesOnly=yes -o BatchMode=yes \\
  -o HostKeyAlias=member -o CheckHostIP=no -o UserKnownHostsFile=$run/known_hosts "\$@"
END
chmod +x $run/bin/ssh
export PATH="$run/bin:$PATH"

# Processes that start over SSH get the container's environment, as the command does.
(umask 077 && {
  export -p
  echo 'cd "$PWD"; exec "${SHELL:-/bin/sh}" -c "${SSH_ORIGINAL_COMMAND:-exec sh}"'
} >$run/session)

mkdir -p /run/sshd 2>/dev/null || true # only root needs it
"$(PATH=$PATH:/usr/sbin command -v sshd)" -D -e -f /dev/null -p 2222 -h $run/host \
  -o AuthorizedKeysFile=$given/user.pub -o StrictModes=no -o AuthenticationMethods=publickey \
  -o "ForceCommand=/bin/sh $run/session" -o PidFile=$run/sshd.pid -o LogLevel=ERROR \
  -o MaxStartups=1000 &
sshd=$!

if [ "$KUBESPOKE_NODE_RANK" != 0 ]; then
  wait $sshd
  exit 1
fi

until [ -s $given/hosts ]; do
  kill -0 $sshd
  sleep 1
done
for address in $(cat $given/hosts); do
  echo "$address slots=$KUBESPOKE_SLOTS"
done >"$KUBESPOKE_HOSTFILE"
case ${KUBESPOKE_CHECKPOINT:-} in /*) mkdir -p "$KUBESPOKE_CHECKPOINT" ;; esac

# In the background, since a shell runs no trap while it waits for the foreground.
"$@" &
command=$!
wait $command
