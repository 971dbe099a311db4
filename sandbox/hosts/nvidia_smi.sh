#!/bin/sh
# Stands in for nvidia-smi. It answers --query-gpu for the stand-in GPUs that the host still has.
case $1 in
--help-query-gpu)
  printf '"%s"\n' pci.bus_id ecc.errors.uncorrected.volatile.total remapped_rows.pending \
    remapped_rows.failure gpu_recovery_action
  ;;
--query-gpu=*)
  for gpu in /dev/nvidia[0-9]*; do
    [ -e "$gpu" ] || { echo 'No devices were found' && exit 6; }
    address=$(printf '00000000:%02X:00.0' $((0x53 + ${gpu#/dev/nvidia})))
    echo "${1#*=}" | sed -E "s/,/, /g; s/pci.bus_id/$address/; s/ecc[a-z.]+/0/
      s/remapped_rows[a-z.]+/No/g; s/gpu_recovery_action/None/"
  done
  ;;
*) echo 'This stand-in knows only --query-gpu and --help-query-gpu.' >&2 && exit 2 ;;
esac
