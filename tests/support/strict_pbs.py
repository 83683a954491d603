"""qsub and qstat, refusing what OpenPBS, Torque and their sites refuse.

Run as: strict_pbs.py FOLDER COMMAND ARGUMENT...
FOLDER/server.json holds the site's name and its jobs. FOLDER/COMMAND.failures is how often that command fails first.
"""

import getopt
import json
import os
import re
import shlex
import sys
import time
from pathlib import Path

CHUNK_RESOURCES = {"ncpus", "ngpus", "mem", "mpiprocs"}
JOB_RESOURCES = {"select", "place", "nodes", "walltime", "filesystems", "storage", "note"}
READ_ONLY = {"nodect", "award_category", "Qlist"}
W_ATTRIBUTES = {"depend", "group_list", "umask", "sandbox", "block", "run_count"}
NAMES = {"A": "Account_Name", "P": "project", "N": "Job_Name", "j": "Join_Path", "k": "Keep_Files", "r": "Rerunable"}
NAMES |= {"m": "Mail_Points", "M": "Mail_Users", "a": "Execution_Time", "p": "Priority", "o": "Output_Path"}
NAMES |= {"q": "queue", "v": "Variable_List", "h": "Hold_Types", "V": "all_variables", "J": "array_indices_submitted"}
OPTIONS = "a:A:hj:J:k:l:m:M:N:o:p:P:q:r:v:VW:"
# The least and most nodes, and the most hours.
POLARIS_QUEUES = {"debug-scaling": (1, 10, 1), "small": (10, 24, 3), "medium": (25, 99, 6), "large": (100, 496, 24)}


def require(condition, message):
    if not condition:
        sys.exit(f"qsub: {message}")


def split_at_commas(text):
    require(re.fullmatch(r"""("[^"]*"|'[^']*'|[^"'])*""", text), "unbalanced quotes")
    return re.findall(r"""(?:"[^"]*"|'[^']*'|[^,"'])+""", text)


def unquoted(text):
    return re.sub(r""""([^"]*)"|'([^']*)'""", lambda match: match[1] or match[2] or "", text)


def read_options(words):
    """Returns the attributes and the operands."""
    try:
        options, operands = getopt.getopt(words, OPTIONS)
    except getopt.GetoptError as error:
        require(False, error)
    given = {}
    for option, value in options:
        if option == "-l":
            for item in split_at_commas(value):
                require(re.fullmatch(r"""\w+=("[^"]*"|\S+)""", item), f"illegal -l value {item}")
                name, text = item.split("=", 1)
                given[f"Resource_List.{name}"] = unquoted(text)
        elif option == "-W":
            for item in re.split(r",(?=\w+=)", value):
                name, _, text = item.partition("=")
                require(name in W_ATTRIBUTES and text, f"Cannot set attribute, read only or undefined: {name}")
                given[name] = text
        else:
            given[NAMES[option[1]]] = value
    return given, operands


def read_directives(script):
    words = []
    for line in script.splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            break
        words += shlex.split(line[4:]) if line.startswith("#PBS") else []
    return read_options(words)[0]


def read_variables(text, is_torque):
    variables = {}
    for item in split_at_commas(text):
        name, has_value, value = item.partition("=")
        require(has_value or name in os.environ, "cannot send environment with the job")
        if has_value:
            value = unquoted(value)
        elif is_torque:
            value = os.environ[name].split(",")[0]
        else:
            # OpenPBS escapes the value twice, and its second pass takes the quotes for its own.
            value = os.environ[name]
            require(value.count('"') % 2 == 0 and value.count("'") % 2 == 0, "cannot send environment with the job")
            value = re.sub(r"""["'\\]""", lambda match: "\\\\" if match[0] == "\\" else "\\", value)
        variables[name] = value
    return variables


def seconds_of(walltime):
    return sum(int(part) * 60**place for place, part in enumerate(reversed(walltime.split(":"))))


def settle_resources(resources, site):
    """Checks them, and adds what the server works out. Returns the number of nodes."""
    for name in [*resources, *re.findall(r":(\w+)=", resources.get("select", ""))]:
        require(name not in READ_ONLY, f"Cannot set attribute, read only or insufficient permission: {name}")
    for name in resources:
        require(name in CHUNK_RESOURCES | JOB_RESOURCES, f"Unknown resource: {name}")
    if {"select", "place"} & set(resources):
        require(site not in ("torque", "projects"), "select and place are not accepted here")
        require("select" in resources, 'Cannot have "place" without "select"')
        mixed = set(resources) & (CHUNK_RESOURCES | {"nodes"})
        require(not mixed, f'"-lresource=" cannot be used with "select" or "place", resource is: {mixed}')
    require("walltime" in resources, "Resource: walltime is required to be set.")
    seconds = seconds_of(resources["walltime"])
    resources["walltime"] = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    nodes = int(resources.get("select", resources.get("nodes", "1")).split(":")[0])
    resources["nodect"] = str(nodes)
    if site == "torque":
        resources["neednodes"] = resources["nodes"]
        return nodes
    per_node = re.search(r"ppn=(\d+)", resources.get("nodes", ""))
    cores = per_node[1] if per_node else resources.get("ncpus", "1")
    resources.setdefault("select", f"{nodes}:ncpus={cores}:mpiprocs={cores}")
    resources.setdefault("place", "free")
    for name, count in re.findall(r"(ncpus|ngpus|mpiprocs)=(\d+)", resources["select"]):
        resources[name] = str(nodes * int(count))
    return nodes


def apply_site_rules(server, given, resources, nodes):
    site, queue = server["site"], given["queue"]
    if site == "polaris":
        require("Account_Name" in given, "Account_Name is required to be set.")
        require("filesystems" in resources, "Resource: filesystems is required to be set.")
        require(given.setdefault("Keep_Files", "doe") == "doe", "-k doe is enforced")
        require(queue in ("prod", "debug-scaling"), "Access to queue is denied")
        fits = [
            name
            for name, (least, most, hours) in POLARIS_QUEUES.items()
            if (name == "debug-scaling") == (queue == "debug-scaling")
            and least <= nodes <= most
            and 300 <= seconds_of(resources["walltime"]) <= 3600 * hours
        ]
        require(fits, "Job rejected by all possible destinations")
        others = [job for job in server["jobs"] if job["attributes"]["job_state"] != "F"]
        require(queue == "prod" or not others, "would exceed queue generic's per-user limit")
        given["queue"], resources["award_category"] = fits[0], "Discretionary"
    elif site == "projects":
        require("project" in given and "storage" in resources, "a project and storage are required")
    elif site == "rewriting":
        resources["select"] += ":Qlist=gpu"
    elif site == "torque":
        require("project" not in given, "only a manager may submit for another user")


def qsub(server, words):
    typed, operands = read_options(words)
    require(len(operands) == 1, "usage: one script, after the options")
    script = Path(operands[0]).read_text()
    given = {"queue": "workq", "Job_Name": Path(operands[0]).name} | read_directives(script) | typed
    is_torque, number = server["site"] == "torque", len(server["jobs"]) + 100
    known = {job["id"] for job in server["jobs"]}
    for dependency in filter(None, given.get("depend", "").split(",")):
        require(dependency.partition(":")[2] in known | {"1.server", "2.server"}, "illegal -W value")
    require(re.fullmatch(r"\d{4,12}", given.get("Execution_Time", "0000")), "illegal -a value")

    variables = read_variables(given.get("Variable_List", ""), is_torque)
    if "all_variables" in given:
        variables |= {name: value for name, value in os.environ.items() if not name.startswith("PBS_O_")}
    variables |= {"PBS_O_WORKDIR": os.getcwd(), "PBS_O_QUEUE": given["queue"]}
    resources = {name.split(".")[1]: given.pop(name) for name in list(given) if name.startswith("Resource_List.")}
    apply_site_rules(server, given, resources, settle_resources(resources, server["site"]))

    identity = f"{number}{'[1]' if 'array_indices_submitted' in given else ''}.server"
    log = given.get("Output_Path", f"{given['Job_Name']}.o{number}").removeprefix("login:")
    given["Output_Path"] = "login:" + os.path.abspath(f"{log}{identity}.OU" if log.endswith("/") else log)
    given["Variable_List"] = ",".join(name + "=" + value.replace(",", "\\,") for name, value in variables.items())
    given["submit_args" if is_torque else "Submit_arguments"] = " ".join(words)
    given |= {"job_state": "Q"} | {f"Resource_List.{name}": value for name, value in resources.items()}
    if not is_torque:
        given.setdefault("project", "_pbs_project_default")
    server["jobs"].append({"id": identity, "attributes": given, "variables": variables, "script": script})
    print(identity)


def folded(name, value):
    """qstat starts a new line after a comma if the next piece does not fit, and anywhere within a long piece."""
    text = f"    {name} = "
    column = len(text)
    for index, piece in enumerate(value.replace("\n", "\\n").split(",")):
        text += "," if index else ""
        if index and column + len(piece) >= 78:
            text, column = text + "\n\t", 9
        for character in piece:
            text, column = text + character, column + 1
            if column > 78:
                text, column = text + "\n\t", 8
    return text


def qstat(server, words):
    jobs = [job for job in server["jobs"] if words == ["-f", job["id"]]]
    if not jobs:
        sys.exit(f"qstat: Unknown Job Id {words}")
    print(f"Job Id: {jobs[0]['id']}")
    for name, value in jobs[0]["attributes"].items():
        print(folded(name, time.ctime(value) if name in ("stime", "start_time") else value))
    print()


def fail_if_planned(folder, command, message):
    plan = folder / f"{command}.failures"
    if plan.exists() and (left := int(plan.read_text())) > 0:
        plan.write_text(str(left - 1))
        sys.exit(f"{command}: {message}")


def main(folder, command, *words):
    path = Path(folder) / "server.json"
    fail_if_planned(path.parent, command, "cannot connect to server (errno=15010)")
    server = json.loads(path.read_text())
    {"qsub": qsub, "qstat": qstat}[command](server, list(words))
    if command == "qsub":
        path.write_text(json.dumps(server))


if __name__ == "__main__":
    main(*sys.argv[1:])
