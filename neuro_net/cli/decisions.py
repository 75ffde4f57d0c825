"""Answers to approvals, as flags give them."""

from typing import TYPE_CHECKING, Annotated

import typer

from neuro_net.errors import ConfigError

if TYPE_CHECKING:
    from neuro_net.events import Decision

ApproveOption = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Approve this, and go on with its turn. Repeatable.")
]
RejectOption = Annotated[list[str] | None, typer.Option(metavar="ID", help="Reject this. Repeatable.")]
ReasonOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Tell the agent why, with --reject.")]
EditOption = Annotated[
    str | None, typer.Option(metavar="JSON", help="Run the call with these arguments, with one --approve.")
]
AnswerOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Answer a tool's question, with one --approve.")
]


def read_decisions(
    approve: list[str], reject: list[str], reason: str | None, edit: str | None, answer: str | None
) -> "list[Decision]":
    from neuro_net.console.objects import parse_object
    from neuro_net.events import Decision

    approve, reject = list(dict.fromkeys(approve)), list(dict.fromkeys(reject))
    if both := [id for id in approve if id in reject]:
        raise ConfigError(f"{both[0]} is given to both --approve and --reject")
    if reason is not None and not reject:
        raise ConfigError("--reason needs --reject")
    for flag, value in (("--edit", edit), ("--answer", answer)):
        if value is not None and len(approve) != 1:
            raise ConfigError(f"{flag} needs exactly one --approve")
    args = None if edit is None else parse_object(edit, "--edit")
    return [
        *(Decision(id, args=args, text=answer or "") for id in approve),
        *(Decision(id, approve=False, text=reason or "") for id in reject),
    ]
