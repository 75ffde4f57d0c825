"""The `neuro-net` command. Each subcommand is a module that imports what is slow only when it runs."""

from typing import Annotated

import typer

from neuro_net.cli import (
    cases,
    chat,
    graph,
    init,
    keys,
    listing,
    mcp,
    memories,
    schema,
    serve,
    sessions,
    validate,
)
from neuro_net.cli.exits import Exit, print_problems
from neuro_net.errors import ConfigError, Problem, TurnError

app = typer.Typer(
    help="Serve networks of AI agents, described in HOCON, and chat with them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Python's own tracebacks never show locals, which may hold keys and sly_data.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("chat")(chat.chat)
app.command("serve")(serve.serve)
app.command("validate")(validate.validate)
app.command("list")(listing.list_networks)
app.command("init")(init.init)
app.command("graph")(graph.graph)
app.command("test")(cases.run_tests)
app.command("schema")(schema.schema)
app.command("mcp")(mcp.mcp)
app.command("memories")(memories.memories)
app.add_typer(sessions.app, name="sessions")
app.add_typer(keys.app, name="keys")


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"neuro-net {version('neuro-net')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="neuro-net")
    except ConfigError as error:
        print_problems(error.problems)
        raise SystemExit(Exit.BAD_CONFIG) from None
    except TurnError as error:
        print_problems([Problem(f"error: {error.message}")])
        raise SystemExit(Exit.of(error.code)) from None
    except OSError as error:  # Such as a full disk under standard output.
        print_problems([Problem(f"error: {error}")])
        raise SystemExit(Exit.FAILED) from None
