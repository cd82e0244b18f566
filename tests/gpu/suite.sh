#!/usr/bin/env bash
# Runs the built GPU tests, the checks under torch and the benchmarks, and prints one table. run.sh
# and the bundle both end here, so it needs nothing but bash, coreutils, mpiexec and $PYTHON.
#
#   suite.sh BIN PYTHON_PATH [LOG_FOLDER]
#
# The status is 0 if all passed, 3 if all that is missing is a GPU, and otherwise 1. A missed
# benchmark target shows in the table and is no failure.
set -uo pipefail

if (($# < 2 || $# > 3)) || [[ ${3-} == -* ]]; then
  echo "usage: run.sh [LOG_FOLDER]" >&2
  exit 2
fi
bin=$1
tests=$(realpath "$(dirname "$0")/..")
mpiexec=${MPIEXEC:-mpiexec}
python=${PYTHON:-python3}
[[ $python != [^/]*/* ]] || python=$PWD/$python
seconds=${RANKMETER_GPU_SECONDS:-510}
programs=(cuda_tests_real contract_tests_real)
status=0

scratch=$(mktemp -d -t rankmeter-gpu.XXXXXX) || exit 1
logs=$(realpath -m "${3:-$scratch}")
table=$logs/summary.txt
log=$logs/latest.log
{ mkdir -p "$logs" && cd "$scratch"; } || exit 1
for file in "$table" "$logs"/{passed,failed}.log; do : >"$file" || exit 1; done
[[ -z ${RANKMETER_LOADER-} ]] || ln -s "$RANKMETER_LOADER" ld.so

export PYTHONPATH=$2:$tests RANKMETER_BIN=$bin PYTHONUNBUFFERED=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

# All traffic stays on this machine.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
export OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated
# Open MPI 5's names for some of those.
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_MCA_smsc=^cma
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 GLOO_SOCKET_IFNAME=lo RES_OPTIONS=attempts:0

stop() {
  printf 'FAILED: %s\n' "$2" >&2
  exit "$1"
}

# launch COMMAND...: it may take a quarter of the time, so that a hang leaves some to the later
# steps. The status is timeout's 124 if it runs out, and 125 if there was none left.
launch() {
  local left=$((seconds - SECONDS))
  local limit=$((left < seconds / 4 ? left : seconds / 4))
  : >"$log"
  ((limit > 0)) || return 125
  timeout --kill-after 5 "$limit" "$@" </dev/null >"$log" 2>&1 &
  running=$!
  wait "$running"
}
trap 'kill "${running-}" 2>/dev/null; stop 1 "interrupted; the logs are in $logs"' INT TERM

# first_match PATTERN: looks in the latest output, and leaves the groups in BASH_REMATCH.
first_match() {
  local line
  while IFS= read -r line; do
    [[ $line =~ $1 ]] && return
  done <"$log"
  return 1
}

add_row() { printf '%-34s %-28s %s\n' "$@" >>"$table"; }

# keep_log FILE NAME SETTING
keep_log() { { printf '\n=== %s; %s\n' "$2" "$3" && cat "$log"; } >>"$logs/$1"; }

# add_success NAME SETTING VERDICT
add_success() {
  add_row "$@"
  keep_log passed.log "$@"
}

# add_failure NAME SETTING STATUS
add_failure() {
  case $3 in
    124 | 137) add_row "$1" "$2" "TIMED OUT, see failed.log" ;;
    125) add_row "$1" "$2" "NOT RUN, for lack of time" ;;
    *) add_row "$1" "$2" "FAILED, see failed.log" ;;
  esac
  keep_log failed.log "$@"
  tail -n 20 "$log" >&2
  status=1
}

probe() {
  if ! launch "$mpiexec" -n 4 "$bin/gpu_probe" ||
    ! first_match '^probe 4 ([0-9]+) ([0-9]+) (.*)'; then
    cat "$log" >&2
    stop 1 "four MPI ranks could not be started"
  fi
  gpus=${BASH_REMATCH[1]} nccl=${BASH_REMATCH[2]} gpu_text=${BASH_REMATCH[3]}
}

# Pip's nvidia-nccl is outside the loader's path. Its folder is added, if Python knows of one.
use_pips_nccl() {
  local folder
  while IFS= read -r folder; do
    [[ -f $folder/nvidia/nccl/lib/libnccl.so.2 ]] || continue
    export LD_LIBRARY_PATH=$folder/nvidia/nccl/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    return
  done <<<"$("$python" -c 'import sys; print("\n".join(sys.path))' 2>/dev/null)"
  return 1
}

# ranks_text RANKS
ranks_text() { if (($1 > gpus)); then echo "ranks: $1, sharing GPUs"; else echo "ranks: $1"; fi; }

announce() { printf '%3d s  %s; %s\n' "$SECONDS" "$1" "$2" >&2; }

# run_tests PROGRAM RANKS [VARIANT WRAPPER...]
run_tests() {
  local program=$1 ranks=$2 name=$1${3:+, $3} wrapper=("${@:4}") setting
  setting=$(ranks_text "$ranks")
  if ((ranks > gpus)); then
    # NCCL refuses two ranks on one GPU unless each seems to be on another host.
    # shellcheck disable=SC2016  # Each rank expands it.
    wrapper=(env NCCL_NET=Socket NCCL_NVLS_ENABLE=0
      "$BASH" -c 'NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK exec "$@"' bash "${wrapper[@]}")
  fi
  announce "$name" "$setting"
  if launch "$mpiexec" -n "$ranks" "${wrapper[@]}" "$bin/$program" --gtest_color=no &&
    first_match '\[  PASSED  \] ([1-9][0-9]*) test'; then
    local verdict="${BASH_REMATCH[1]} passed"
    if first_match '\[  SKIPPED \] ([0-9]+) test'; then verdict+=", ${BASH_REMATCH[1]} skipped"; fi
    add_success "$name" "$setting" "$verdict"
  else
    add_failure "$name" "$setting" $?
  fi
}

# run_torch NAME RANKS FILE [PYTEST_ARGUMENT...]: the file is in tests/end_to_end/torch_cuda.
run_torch() {
  local name="torch, $1" setting
  setting=$(ranks_text "$2")
  announce "$name" "$setting"
  if launch "$python" -m pytest -v -p no:cacheprovider --color=no -o faulthandler_timeout=100 \
    --basetemp "$scratch/pytest" "$tests/end_to_end/torch_cuda/$3" "${@:4}" &&
    first_match '^=+ ([1-9][0-9]* passed)'; then
    add_success "$name" "$setting" "${BASH_REMATCH[1]}"
  else
    add_failure "$name" "$setting" $?
  fi
}

# run_figures NAME RANKS COMMAND...
run_figures() {
  local name=$1 setting line
  setting=$(ranks_text "$2")
  announce "$name" "$setting"
  if launch "${@:3}" && first_match '^figure: '; then
    while IFS= read -r line; do
      if [[ $line == 'figure: '* ]]; then printf '%s\n' "${line#figure: }" >>"$table"; fi
    done <"$log"
    keep_log passed.log "$name" "$setting"
  else
    add_failure "$name" "$setting" $?
  fi
}

probe
if ((nccl == 0)) && use_pips_nccl; then probe; fi
for program in "${programs[@]}"; do
  if ! launch "$mpiexec" -n 1 "$bin/$program" --gtest_list_tests; then
    cat "$log" >&2
    stop 1 "$program does not start"
  fi
done
versions='import sys, rankmeter, pytest, torch; print("Python", sys.version.split()[0], torch.__version__)'
if launch "$python" -c "$versions" && first_match '^(Python \S+) (\S+)'; then
  add_row "${BASH_REMATCH[1]}" "torch ${BASH_REMATCH[2]}" "rankmeter imports"
  starting="MPI, the programs and the Python package"
else
  add_failure "$python" "rankmeter and torch" $?
  starting="MPI and the programs"
fi
((gpus > 0)) || stop 3 "$starting start, but there is no GPU: $gpu_text"
((nccl > 0)) || stop 1 "libnccl.so.2 is neither in the loader's path nor in pip's nvidia-nccl"
add_row "$gpu_text" "GPUs: $gpus" "NCCL $((nccl / 10000)).$((nccl / 100 % 100)).$((nccl % 100))"

# What says most comes first, in case the time runs out.
own_gpus=$((gpus < 4 ? gpus : 4)) several=$((own_gpus > 1 ? own_gpus : 2))
eager=(1 one_process -m 'not graph_trees')
run_tests cuda_tests_real 1
run_torch "one process" "${eager[@]}"
run_torch DDP 4 test_ranks.py::test_a_ddp_loop_on_four_ranks_logs_their_weighted_mean
run_torch "stalled rank" 2 test_ranks.py::test_a_stalled_rank_ends_in_an_abort_that_frees_a_full_queue
run_figures gpu_benchmarks "$own_gpus" "$mpiexec" -n "$own_gpus" "$bin/gpu_benchmarks"
run_figures "Python steps" 1 "$python" -m end_to_end.torch_cuda.timings steps
run_figures "NCCL flush" "$several" "$python" -m torch.distributed.run --standalone \
  --local-addr localhost --nproc-per-node "$several" -m end_to_end.torch_cuda.timings flush
run_figures "Python gradients" 1 "$python" -m end_to_end.torch_cuda.timings gradients
run_figures "Python watching" 1 "$python" -m end_to_end.torch_cuda.timings watching
run_tests cuda_tests_real 2
PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True run_torch "expandable segments" "${eager[@]}"
PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync run_torch cudaMallocAsync "${eager[@]}"
run_torch "compiled graphs" 1 one_process -m graph_trees
run_torch "late context" 1 test_start.py
run_torch set_device 2 test_ranks.py::test_set_device_is_enough_for_nccl
for ranks in 1 2 4; do run_tests contract_tests_real "$ranks"; done
run_tests contract_tests_real 4 host env RANKMETER_TEST_TRANSPORT=host
run_tests cuda_tests_real 4
if checker=$(command -v "${COMPUTE_SANITIZER:-compute-sanitizer}"); then
  # Tests provoke errors from CUDA's calls on purpose.
  for ranks in 1 2 4; do
    if ((seconds - SECONDS < seconds / 4)); then
      add_row "cuda_tests_real, memcheck" "$(ranks_text "$ranks")" "not run: too little time is left"
    else
      run_tests cuda_tests_real "$ranks" memcheck "$checker" --error-exitcode 1 --report-api-errors no
    fi
  done
else
  add_row compute-sanitizer "not on the PATH" "not run"
fi

cat "$table"
((status == 0)) || stop 1 "the logs are in $logs"
printf 'PASSED; the logs are in %s\n' "$logs"
