# shellcheck shell=bash
# Submits a PBS job again, with the options that it was submitted with.
# A job's attributes alone would not do. They also hold what the server and the site's hooks worked out, such as nodect,
# or select beside ncpus, and qsub refuses those. So the command line and the script say what to ask for.

STORAGE_PAUSE_MINUTES=5

# qstat folds a long line with a tab.
describe_job() { JOB_DESCRIPTION=$(qstat -f "$PBS_JOBID" | sed -z 's/\n\t//g'); }
job_attribute() { sed -n "s/^ *$1 = //p" <<<"$JOB_DESCRIPTION"; }

# PBS Pro's name, and Torque's.
command_line() { job_attribute Submit_arguments && job_attribute submit_args; }
directives() { sed -n '/^[[:space:]]*[^#[:space:]]/q; s/^#PBS//p' "$0" | tr '\n' ' '; }

# Prints the names that -v gave, and ours.
passed_variables() {
  local name given
  given=" $(command_line) $(directives) "
  for name in $(job_attribute Variable_List | tr , '\n' | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
    if [[ $name != PBS_* && -v $name && $given =~ (\ -v\ *|,)[\"\']?${name}[=,\ \"\'] ]]; then echo "$name"; fi
  done
  for name in CONFIG OVERRIDES BERT_HOME BERT_BUILD_DIR BERT_STORAGE_FAULTS; do
    [[ -z ${!name:-} ]] || echo "$name"
  done
}

# Text up to a comma that is not in quotes.
LIST_ITEM=$'("[^"]*"|\'[^\']*\'|[^,"\'])+'

# split_list LETTER LIST: a line for each item. In -W, a piece with no = goes on from the last, as in group_list=a,b@c.
split_list() {
  local piece item=''
  while IFS= read -r piece; do
    if [[ $1 == W && $piece != *=* && -n $item ]]; then
      item+=,$piece
    else
      [[ -z $item ]] || echo "$1 $item"
      item=$piece
    fi
  done < <(grep -oE "$LIST_ITEM" <<<"$2")
  [[ -z $item ]] || echo "$1 $item"
}

# split_options TEXT: a line for each of qsub's options, with its letter and its value. PBS keeps a command line without
# the shell's quotes, so a value ends at its first space unless it has quotes of its own.
split_options() {
  local words letter value
  read -ra words <<<"$1"
  set -- "${words[@]}"
  while (($# > 0)); do
    [[ $1 == -[A-Za-z]* ]] || { shift && continue; }
    letter=${1:1:1} value=${1:2}
    shift
    if [[ $letter == [fhnzGIVxX] ]]; then
      echo "$letter"
      [[ -z $value ]] || set -- "-$value" "$@"
      continue
    fi
    if [[ -z $value ]] && (($# > 0)); then value=$1 && shift; fi
    if [[ $letter == [lW] ]]; then
      while [[ ! $value =~ ^($LIST_ITEM|,)*$ ]] && (($# > 0)); do value+=" $1" && shift; done
      split_list "$letter" "$value"
    else
      echo "$letter $value"
    fi
  done
}

# keep_log LETTER: the next job writes beside this job's log, and not over it.
keep_log() {
  local path
  path=$(job_attribute "$([[ $1 == o ]] && echo Output_Path || echo Error_Path)")
  [[ $path == *:/dev/null ]] || path=${path%/*}/
  [[ $path == / ]] || OPTIONS+=("-$1" "$path")
}

# gather_options COMMAND_LINE: sets OPTIONS, and RESOURCES to the items of -l.
gather_options() {
  local letter value
  OPTIONS=(-N "$PBS_JOBNAME") RESOURCES=()
  value=$(job_attribute Account_Name)
  [[ -z $value ]] || OPTIONS+=(-A "$value")
  for letter in $({ split_options "$1" && split_options "$(directives)"; } | sed -n 's/^\([oe]\) .*/\1/p' | sort -u); do
    keep_log "$letter"
  done
  while read -r letter value; do
    case $letter:$value in
      W:depend=* | W:block=* | W:run_count=* | W:create_resv_from_job=*) ;; # these were meant for one job
      l:*) RESOURCES+=("$value") ;;
      P:*) OPTIONS+=(-P "$(job_attribute project | grep . || echo "$value")") ;;
      [fnV]:*) OPTIONS+=("-$letter") ;;
      [bcdjkmpqrwCDKLMRSTuW]:*) OPTIONS+=("-$letter" "$value") ;;
    esac
  done < <(split_options "$1")
}

# Prints the resources that were asked for, with the values that qalter may since have given them. Of two
# with one name, the later counts.
present_resources() {
  local item value seen=' '
  while read -r item; do
    [[ $seen != *" ${item%%=*} "* ]] || continue
    seen+="${item%%=*} "
    value=$(job_attribute "Resource_List.${item%%=*}")
    [[ -z $value || $value == *[,\ \"\']* ]] || item=${item%%=*}=$value
    echo "$item"
  done < <({ split_options "$(directives)" && printf 'l %s\n' "${RESOURCES[@]}"; } | sed -n 's/^l \(.\)/\1/p' | tac)
}

# For a job that came through a portal or a library, and so has no command line. Prints options that give its attributes.
implied_command_line() {
  local name value select asked
  # The queue that it was submitted to: the one that it runs in may take no submissions.
  [[ -z ${PBS_O_QUEUE:-} ]] || echo "-q $PBS_O_QUEUE"
  job_attribute project | sed '/^_pbs_project_default$/d; s/^/-P /'
  for name in group_list umask sandbox; do job_attribute $name | sed "s/^/-W $name=/"; done

  # PBS Pro makes select from nodes or ncpus, and sums select's chunks. Only one of those forms may be asked for.
  select=$(job_attribute Resource_List.select) asked=$(split_options "$(directives)")
  local derived='nodect|neednodes'
  if [[ -n $select && (-n $(job_attribute Resource_List.nodes) || $asked != *"l select="* && $asked == *"l ncpus="*) ]]; then
    derived+='|select|place'
    [[ -z $(job_attribute Resource_List.nodes) ]] || derived+='|ncpus|ngpus|mpiprocs'
  elif [[ -n $select ]]; then
    derived+="|ncpus|ngpus|mem|vmem|mpiprocs$(grep -oE ':\w+=' <<<"$select" | tr -d '=\n' | tr : '|')"
  fi
  while read -r name _ value; do
    [[ $value != *[,\ ]* || $value == [\"\']* ]] || value=\"$value\"
    [[ $name =~ ^($derived)$ ]] || echo "-l $name=$value"
  done < <(sed -n 's/^ *Resource_List\.//p' <<<"$JOB_DESCRIPTION")
}

# submit_with RESOURCE...
submit_with() {
  local item names=("${ASSIGNMENTS[@]%%=*}") command=(qsub "${OPTIONS[@]}")
  for item in "$@"; do command+=(-l "$item"); done
  command+=(-W "depend=afterany:$PBS_JOBID" -v "$(IFS=, && echo "${names[*]}")" "$0")
  echo "${command[*]}"
  env "${ASSIGNMENTS[@]}" "${command[@]}"
}

submit_again() {
  local name names typed present is_implied=0
  export BERT_STORAGE_FAULTS=$STORAGE_FAULTS
  mapfile -t names < <(passed_variables | sort -u)
  escape_variables "${names[@]}"
  typed=$(command_line)
  # A word in a variable's value is no option.
  for name in "${names[@]}"; do
    [[ ${!name} != *" -"* ]] || typed=${typed//"${!name}"/}
  done
  [[ -n $typed ]] || typed=$(implied_command_line | tr '\n' ' ') is_implied=1
  gather_options "$typed"
  ((STORAGE_FAULTS == 0)) || OPTIONS+=(-a "$(date -d "+$STORAGE_PAUSE_MINUTES minutes" +%Y%m%d%H%M)")
  mapfile -t present < <(present_resources)
  submit_with "${present[@]}" && return
  if ((is_implied)); then
    echo "qsub failed. Some of those resources may be the site's to set, so only the usual ones are now asked for."
    mapfile -t RESOURCES < <(printf '%s\n' "${RESOURCES[@]}" |
      grep -E '^(select|place|nodes|ncpus|ngpus|mem|walltime|filesystems|storage)=')
  else
    echo "qsub failed. A hook may have changed those resources, so they are now asked for as they were first given."
  fi
  submit_with "${RESOURCES[@]}"
}
