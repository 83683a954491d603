# shellcheck shell=bash
# How many compilers may run at once. A login node shows all its cores, but limits each user's processes and memory.

MOST_JOBS=8
JOB_MIB=2048
# make's shell, ccache, the compiler's driver and its stages. nvcc has the most.
JOB_PROCESSES=8

# group_folders TOP CONTROLLER: this process's control group and its ancestors, since any of them may set a limit.
# Version 1 has a tree for each controller, and version 2 one tree, whose controller is ''.
group_folders() {
  local controllers path
  [[ -r $1/proc/self/cgroup ]] || return 0
  while IFS=: read -r _ controllers path; do
    [[ ,$controllers, == *,$2,* ]] || continue
    while [[ $path == /?* ]]; do
      echo "$1/sys/fs/cgroup/$2$path"
      path=${path%/*}
    done
    echo "$1/sys/fs/cgroup/$2"
  done <"$1/proc/self/cgroup"
}

# number_in FILE [FIELD]: fails if the file is absent or sets no limit.
number_in() { cut -d ' ' -f "${2:-1}" -- "$1" 2>/dev/null | grep -xE '[0-9]+'; }

# group_bounds FOLDER: the jobs that each of this group's limits allows.
group_bounds() {
  local file limit
  for file in memory.max memory.high memory.limit_in_bytes; do
    if limit=$(number_in "$1/$file"); then echo $(((limit >> 20) / JOB_MIB)); fi
  done
  if limit=$(number_in "$1/pids.max"); then
    echo $(((limit - $(number_in "$1/pids.current" || echo 0)) / JOB_PROCESSES))
  fi
  if limit=$(number_in "$1/cpu.max"); then echo $((limit / $(number_in "$1/cpu.max" 2))); fi
  if limit=$(number_in "$1/cpu.cfs_quota_us"); then echo $((limit / $(number_in "$1/cpu.cfs_period_us"))); fi
}

# job_bounds TOP
job_bounds() {
  local controller folder limit threads
  echo $MOST_JOBS
  nproc
  limit=$(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' "$1/proc/meminfo" 2>/dev/null) || true
  [[ -z $limit ]] || echo $(((limit >> 10) / JOB_MIB))
  limit=$(ulimit -u)
  if [[ $limit != unlimited ]]; then
    # The limit is on all the user's threads, in every login.
    threads=$(find "$1"/proc/[0-9]*/task -mindepth 1 -maxdepth 1 -uid "$UID" 2>/dev/null | wc -l) || true
    echo $(((limit - threads) / JOB_PROCESSES))
  fi
  for controller in '' cpu memory pids; do
    while read -r folder; do group_bounds "$folder"; done < <(group_folders "$1" "$controller")
  done
}

# job_count [TOP]: TOP is where /proc and /sys are, for tests.
# shellcheck disable=SC2120
job_count() {
  local least
  least=$(job_bounds "${1:-}" | sort -n | sed -n 1p)
  echo $((least > 1 ? least : 1))
}
