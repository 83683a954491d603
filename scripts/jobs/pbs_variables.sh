# shellcheck shell=bash
# Variables on their way from one PBS job to the next. qsub -v cuts a value at a comma in Torque 4, and changes its
# quotes and backslashes in PBS Pro. Such a value travels as in a URL, and BERT_ESCAPED lists the variables that do.

unescape_variables() {
  local name names
  IFS=: read -ra names <<<"${BERT_ESCAPED:-}"
  for name in "${names[@]}"; do
    [[ -v $name ]] || continue
    printf -v "$name" %b "${!name//%/\\x}"
  done
  unset BERT_ESCAPED
}

# escape_variables NAME...: sets ASSIGNMENTS to NAME=VALUE words for qsub's environment.
escape_variables() {
  local name value character code escaped='' unsafe=$',"\'\\\n'
  ASSIGNMENTS=()
  for name in "$@"; do
    value=${!name}
    # BERT_HOME must lead the next job to this file first. It came through qsub as it is, and goes on so.
    if [[ $name != BERT_HOME && $value == *["$unsafe"]* ]]; then
      escaped+=:$name
      for character in % "," \" \' \\ $'\n'; do
        printf -v code %%%02X "'$character"
        value=${value//"$character"/$code}
      done
    fi
    ASSIGNMENTS+=("$name=$value")
  done
  [[ -z $escaped ]] || ASSIGNMENTS+=("BERT_ESCAPED=${escaped#:}")
}
