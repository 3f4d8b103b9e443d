"""The download route. Each file is generated on request, with the viewer's permissions."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import batched

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from kubetune_core.artifacts.model_directory import read_model
from kubetune_core.artifacts.run_directory import EVALUATIONS_FILE, RESULT_FILE, generate_evaluation_rows
from kubetune_core.experiment.summary import read_model_summary
from kubetune_core.storage import Storage
from kubetune_dashboard.auth import Authenticator
from kubetune_dashboard.data.catalog import READ_ERRORS, describe_error
from kubetune_dashboard.data.runs import RunReader
from kubetune_dashboard.report import render_html_report

MODEL_FILE = "model.zip"
REPORT_FILE = "report.html"
CSV_BATCH_ROWS = 1000


def handle_download(authenticator: Authenticator, reader: RunReader, request: Request) -> Response:
    """Respond to `GET download/FILE_NAME?run=RUN_NAME`."""
    viewer = authenticator.find_viewer(request.headers, request.cookies)
    run_name = request.query_params.get("run", "")
    file_name = request.path_params["file_name"]
    attachment_name = re.sub(r"[^A-Za-z0-9_.-]+", "-", f"{run_name}-{file_name}")
    headers = {
        "Content-Disposition": f'attachment; filename="{attachment_name}"',
        "Cache-Control": "no-store",
    }
    try:
        if not viewer or not (location := viewer.catalog.list_locations().get(run_name)):
            return PlainTextResponse("There is no such experiment.", 404)
        with ExitStack() as exit_stack:
            storage = exit_stack.enter_context(viewer.catalog.open_storage(location))
            run = reader.read_run(storage, location, run_name)
            if file_name == EVALUATIONS_FILE:
                return StreamingResponse(_stream_csv(storage, exit_stack.pop_all()), 200, headers, "text/csv")
            if file_name == RESULT_FILE:
                result_json = read_model_summary(storage).model_dump_json(indent=2)
                return Response(result_json, 200, headers, "application/json")
            if file_name == REPORT_FILE:
                return Response(render_html_report(storage, run), 200, headers, "text/html")
            if file_name == MODEL_FILE and (model := read_model(storage)):
                return Response(model, 200, headers, "application/zip")
            return PlainTextResponse("This experiment has no such file.", 404)
    except READ_ERRORS as error:
        return PlainTextResponse(describe_error(error), 503)


def _stream_csv(storage: Storage, exit_stack: ExitStack) -> Iterator[str]:
    """Yield the evaluations as CSV in batches, then close `exit_stack`, which owns `storage`."""
    with exit_stack:
        for rows in batched(generate_evaluation_rows(storage), CSV_BATCH_ROWS, strict=False):
            buffer = io.StringIO()
            csv.writer(buffer).writerows(rows)
            yield buffer.getvalue()
