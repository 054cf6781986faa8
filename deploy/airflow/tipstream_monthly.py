"""Loads each month's files into the lake, checks their ledger, trains a model, and promotes it if it is better.

Any task may be run again: a ride enters the lake once, and the same rides give the same model, under the same name.
The settings are in the environment, as are tipstream's own. See docs/airflow.md.
"""

import json
import logging
import os
import shlex
import subprocess
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import pendulum
from airflow.sdk import Param, dag, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException
from airflow.timetables.interval import CronDataIntervalTimetable

FILES = os.environ.get("TIPSTREAM_DAG_FILES", "")
FIRST_MONTH = os.environ.get("TIPSTREAM_DAG_FIRST_MONTH", "2025-01")
FOLDER = Path(os.environ.get("TIPSTREAM_DAG_FOLDER", "~/tipstream")).expanduser()
TRAINING_MONTHS = int(os.environ.get("TIPSTREAM_DAG_TRAINING_MONTHS", "12"))
MAX_REJECTED_SHARE = float(os.environ.get("TIPSTREAM_DAG_MAX_REJECTED_SHARE", "0.01"))

# A month's last days are kept out of the training, to judge the model on.
HELD_OUT_DAYS = 7
# TLC publishes a month about two months after its end.
LONGEST_WAIT = timedelta(days=120)
LOOK_EVERY = timedelta(hours=6)

USED = ("joined", "settling", "revising", "skipped")
REJECTED = ("malformed", "duplicate", "unmatched")
EXIT_USAGE = 2

Json = dict[str, Any]
log = logging.getLogger(__name__)


def tipstream(*arguments: str) -> Json:
    """Runs a command and returns its result, or raises RuntimeError if it is worth trying again."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = ["tipstream", "--format=json", *arguments]
    ended = subprocess.run(command, cwd=FOLDER, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    for line in ended.stderr.splitlines():
        log.info("%s", line)
    if ended.returncode != 0:
        # The arguments stay out of the message, since an address may hold a secret.
        message = f"tipstream {arguments[0]} exited with {ended.returncode}: {ended.stderr.strip()}"
        raise AirflowFailException(message) if ended.returncode == EXIT_USAGE else RuntimeError(message)
    result: Json = json.loads(ended.stdout or "{}")
    return result


def month_of_run() -> pendulum.Date:
    """Returns the first day of the month that this run is for."""
    context = get_current_context()
    if chosen := context["params"]["month"]:
        return pendulum.from_format(chosen, "YYYY-MM").date()
    if (logical_date := context.get("logical_date")) is None:
        raise AirflowFailException("a run with no logical date needs the parameter month, such as 2025-01")
    return pendulum.date(logical_date.year, logical_date.month, 1)


def first_held_out(month: pendulum.Date) -> pendulum.Date:
    return month.add(months=1).subtract(days=HELD_OUT_DAYS)


def files_of(month: pendulum.Date) -> list[str]:
    if "{month}" not in FILES:
        raise AirflowFailException("set TIPSTREAM_DAG_FILES to a month's files, such as /data/rides_{month}.parquet")
    return [name.replace("{month}", month.format("YYYY-MM")) for name in shlex.split(FILES)]


def faults_of(summary: Json) -> list[str]:
    """Says what is wrong with the summary of a load."""
    faults = []
    for side in ("trips", "fares"):
        account = summary[side]
        used = sum(account.get(outcome, 0) for outcome in USED)
        rejected = sum(account[outcome] for outcome in REJECTED)
        if account["read"] != used + rejected:
            faults.append(f"{account['read']} {side} were read, but {used + rejected} are accounted for")
        if rejected > MAX_REJECTED_SHARE * account["read"]:
            faults.append(f"{rejected} of {account['read']} {side} were rejected")
    rides, in_lake = summary["predictions"], summary["lake"]["rides"]
    if rides == 0:
        faults.append("there are no rides")
    if summary["bad_rows"] > MAX_REJECTED_SHARE * (rides + summary["bad_rows"]):
        faults.append(f"{summary['bad_rows']} rows could not be read, against {rides} rides")
    if in_lake != rides:
        faults.append(f"the files have {rides} rides, but the lake has {in_lake} of them")
    return faults


@task.sensor(poke_interval=LOOK_EVERY.total_seconds(), timeout=LONGEST_WAIT.total_seconds(), mode="reschedule")
def wait_for_files() -> bool:
    try:
        tipstream("inspect", "--", *files_of(month_of_run()))
    except RuntimeError as cause:
        log.warning("the files cannot be read yet: %s", cause)
        return False
    return True


@task(multiple_outputs=False)
def load() -> Json:
    month = month_of_run()
    flags = [f"--lake={os.environ.get('TIPSTREAM_LAKE', '')}", f"--rejects={month.format('YYYY-MM')}.rejects.jsonl"]
    if get_current_context()["params"]["replace"]:
        flags.append("--replace")
    summary = tipstream("score", *flags, "--", *files_of(month))
    summary.pop("sample", None)  # Rides stay out of Airflow's database.
    return summary


@task(retries=0)
def check_ledger(summary: Json) -> None:
    if faults := faults_of(summary):
        raise AirflowFailException(f"{'; '.join(faults)}: correct the files, and run the month again with replace")
    log.info("the lake has all %d rides of the files", summary["predictions"])


@task
def train() -> str:
    """Puts a model in the registry, and returns its name."""
    month = month_of_run()
    since = month.subtract(months=TRAINING_MONTHS - 1)
    page = f"{month.format('YYYY-MM')}.html"
    return str(tipstream("train", f"--since={since}", f"--until={first_held_out(month)}", f"--html={page}")["name"])


@task
def promote_if_better(candidate: str) -> str:
    """Returns the name of the model that serves afterwards."""
    serving = str(tipstream("model", "show")["name"])
    if serving == candidate:
        return serving
    month = month_of_run()
    held_out = [f"--since={first_held_out(month)}", f"--until={month.add(months=1)}"]
    result = tipstream("model", "compare", candidate, serving, *held_out)
    own, rival = result["a"], result["b"]
    log.info("on %d card rides, %s is off by $%.3f", result["rides"], candidate, own["mae"])
    log.info("%s is off by $%.3f, and a flat rate by $%.3f", serving, rival["mae"], own["baseline_mae"])
    if result["better"] != candidate or own["mae"] >= own["baseline_mae"]:
        log.info("%s is not clearly better, so %s goes on serving", candidate, serving)
        return serving
    tipstream("model", "promote", candidate)
    return candidate


@dag(
    schedule=CronDataIntervalTimetable("@monthly", timezone="UTC"),
    start_date=pendulum.from_format(FIRST_MONTH, "YYYY-MM"),
    catchup=True,
    max_active_runs=1,  # A month is trained on with those before it.
    default_args={"retries": 3},
    params={
        "month": Param(
            None, type=["null", "string"], pattern=r"^\d{4}-\d{2}$", description="In place of the run's own"
        ),
        "replace": Param(False, type="boolean", description="Put corrected files in place of the month's old rows"),
    },
    doc_md=__doc__,
)
def tipstream_monthly() -> None:
    summary = load()
    candidate = train()
    wait_for_files() >> summary
    # Airflow hands a task the results for which these stand.
    check_ledger(cast(Json, summary)) >> candidate
    promote_if_better(cast(str, candidate))


tipstream_monthly()
