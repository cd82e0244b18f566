#!/usr/bin/env bash
# Installs what is missing, builds the demo, and trains on Fashion-MNIST with four ranks.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/packages.sh"

dir=runs/demo-$(date +%Y%m%d-%H%M%S)
arguments=()
has_data=false
while (($#)); do
  case $1 in
    -h | --help)
      cat <<'END'
Usage: launch/demo.sh [--dir DIR] [--nan-at STEP:RANK] [--steps N] [--every N] [--data DIR]

  --dir DIR           The run's folder; by default a new one in runs/
  --nan-at STEP:RANK  Log a NaN as that rank's loss at that step
  --steps N           How long to train (1500)
  --every N           Steps in a window (50)
  --data DIR          Fashion-MNIST's folder; by default $FASHION_MNIST, or it is installed

The network runs on the CPU. Where nvidia-smi lists a GPU, the demo copies its values there for
rankmeter to read, and fetches CUDA 13's nvcc with pip if there is none. The run's first line says
which memory and transport are in use. Without Debian's package, the data goes to
~/.cache/rankmeter/fashion-mnist: give that to the other examples with --data.
END
      exit
      ;;
    --dir)
      dir=${2:?--dir needs a folder}
      shift
      ;;
    --dir=*) dir=${1#*=} ;;
    --data | --data=*) has_data=true ;&
    *) arguments+=("$1") ;;
  esac
  shift
done

install_packages "${demo_packages[@]}"
$has_data || install_data
cuda=OFF
if [[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]; then
  install_cuda
  cuda=ON
  [[ -z ${fetched_nccl-} ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$fetched_nccl
fi

build=$root/build/demo
say "Building the demo in $build"
configure_build "$build" -S "$root" -G Ninja --log-level=WARNING -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
  -DRANKMETER_EXAMPLES=ON -DRANKMETER_MPI=ON -DRANKMETER_CUDA=$cuda
cmake --build "$build" --target demo --parallel "$(build_jobs)"

# The ranks may outnumber the cores, so one that waits must give its core up.
export OMPI_MCA_mpi_yield_when_idle=1
# One node needs only shared memory, and Open MPI 5 complains of each network that it cannot use.
if on_conda && [[ -z ${HOSTS-} ]]; then export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm; fi
RANKS_PER_NODE=4 "$root/launch/mpirun.sh" "$build/bin/demo" --dir "$dir" "${arguments[@]}"

cat <<END

The run is in $dir. To see its curves and histograms:

  pip install tensorboard
  tensorboard --logdir $(printf %q "$(realpath "$dir")")

and open http://localhost:6006
END
