"""Asks the person at the terminal about approvals."""

from collections.abc import Sequence

from prompt_toolkit.history import DummyHistory
from rich.text import Text

from neuro_net.console.objects import parse_object
from neuro_net.console.printable import printable
from neuro_net.console.prompt import Prompt
from neuro_net.console.terminal import Terminal
from neuro_net.console.views import compact, describe_approval
from neuro_net.errors import ConfigError
from neuro_net.events import Approval, Decision

_QUESTION = "Approve? [y]es, [n]o, [e]dit, [a]nswer, [l]ater: "


async def ask_for_decisions(terminal: Terminal, approvals: Sequence[Approval]) -> list[Decision]:
    """Those that the person leaves for later are left out."""
    prompt, decisions = Prompt(terminal, [], DummyHistory()), []
    for approval in approvals:
        terminal.out.print(Text(printable(describe_approval(approval)), "yellow"), soft_wrap=True)
        prompt.discard_typed()  # What was typed before the question was on the screen is no answer to it.
        if decision := await _decide(terminal, prompt, approval):
            decisions.append(decision)
    return decisions


async def _decide(terminal: Terminal, prompt: Prompt, approval: Approval) -> Decision | None:
    async def read(label: str, default: str = "") -> str | None:
        return await prompt.read(label, default, leave_on_interrupt=True)

    while (choice := await read(_QUESTION)) is not None:
        match choice.strip().lower():
            case "y" | "yes":
                return Decision(approval.id)
            case "n" | "no":
                if (reason := await read("Reason (optional): ")) is not None:
                    return Decision(approval.id, approve=False, text=reason.strip())
            case "a" | "answer":
                if answer := await read("Answer: "):
                    return Decision(approval.id, text=answer)
            case "e" | "edit":
                typed: str | None = compact(approval.args)
                while typed := await read("Arguments: ", typed or ""):
                    try:
                        return Decision(approval.id, args=parse_object(typed, "That"))
                    except ConfigError as error:
                        terminal.note(str(error), "red")
            case "l" | "later":
                break
    return None
