"""The deployment's files, as the programs that use them read them."""

import os
import subprocess
from contextlib import suppress

import click

from g2audit_stream.cli import g2audit
from tests.servers import ROOT
from tests.servers.process import tool

DEPLOY = ROOT / "deploy"


def run(program, *arguments, cwd=ROOT):
    command, env = [tool(program), *arguments], {"PATH": os.environ["PATH"], "HOME": str(cwd)}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parse_command(words):
    """Raises unless `g2audit` has that command and those options. Arguments may be left out."""
    command, words = g2audit, list(words)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    with suppress(click.MissingParameter, click.exceptions.NoArgsIsHelpError):
        command.make_context("g2audit", words)
