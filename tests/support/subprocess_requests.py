"""Requests that a subprocess can import without loading pytest."""

from dataclasses import dataclass

from kubetune_core.errors import InputError
from kubetune_worker.isolation.messages import Query, Request


@dataclass
class NumberQuery(Query[int]):
    value: int


@dataclass
class AddAnswer(Request[int]):
    """Add the client's answer to a running total, and return that."""

    value: int

    def execute(self, context):
        context.state["total"] = context.state.get("total", 0) + context.ask_client(NumberQuery(self.value))
        return context.state["total"]


class GetTemporaryDirectory(Request):
    def execute(self, context):
        return context.temporary_directory


def raise_input_error(message):
    raise InputError(message)
