"""`python -m kubetune_worker`: how pods and the local runner start a worker, without the CLI's imports."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from kubetune_core.errors import KubetuneError
from kubetune_core.variables import STORAGE_VARIABLE
from kubetune_worker.federation.services import WorkerRole, create_service
from kubetune_worker.runtime.process import run_worker

parser = argparse.ArgumentParser(prog="python -m kubetune_worker")
parser.add_argument(
    "--store", default=os.environ.get(STORAGE_VARIABLE), required=STORAGE_VARIABLE not in os.environ
)
parser.add_argument("--experiment")
parser.add_argument("--name")
parser.add_argument("--wait", action="store_true")
parser.add_argument("--tied", action="store_true")
parser.add_argument("--base-dir", type=Path)
parser.add_argument("--party")
parser.add_argument("--private-dir", type=Path)
parser.add_argument("--aggregate", action="store_true")
parser.add_argument("--tracker-host")
options = parser.parse_args()
role = WorkerRole(options.party, options.private_dir, options.aggregate, options.tracker_host)
try:
    run_worker(
        options.store,
        options.experiment,
        partial(create_service, role=role),
        name=options.name,
        base_dir=options.base_dir,
        wait=options.wait,
        tied=options.tied,
    )
except KubetuneError as error:
    print(error, file=sys.stderr)
    sys.exit(error.exit_code)
