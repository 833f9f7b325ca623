"""The options and the exit code of gates."""

from collections.abc import Callable, Iterable, Sequence

import click

from g2audit_stream.cli import GATE_FAILED
from g2audit_stream.cli.output import Callback, comma_separated, text
from g2audit_stream.core.gates import Gate, GateResult
from g2audit_stream.core.scores import Figures
from g2audit_stream.core.segments import Segment, SegmentGate
from g2audit_stream.core.sides import DRAWINGS

AnyGate = Gate | SegmentGate

sample_option = click.option(
    "--sample",
    type=click.Choice(DRAWINGS),
    help="The baseline is a sample of whole entities, found by drawing random entities or "
    "random records.",
)
by_option = click.option(
    "--by",
    metavar="COLUMN",
    multiple=True,
    callback=comma_separated,
    help="Also score each value of this column. It can be data-source or source-pair.",
)


def timeout_option(command: Callback) -> Callback:
    from g2audit_stream.times import parse_duration

    return click.option(
        "--timeout",
        metavar="DURATION",
        default="60s",
        show_default=True,
        callback=lambda _context, _option, given: parse_duration(
            f"{given}s" if given[-1:].isdigit() else given
        ),
        help="How long to wait for the audit to catch up with Kafka.",
    )(command)


def matches_only_option(side: str = "") -> Callable[[Callback], Callback]:
    file = f"The {side} file" if side else "The file"
    return click.option(
        f"--{side}-matches-only" if side else "--matches-only",
        is_flag=True,
        help=f"{file} leaves out the records that matched nothing.",
    )


def with_gates(command: Callback) -> Callback:
    command = click.option(
        "--shared-only", is_flag=True, help="Leave out the worst case of one-sided records."
    )(command)
    return click.option(
        "--min",
        "gates",
        metavar="SCORE=N",
        multiple=True,
        callback=lambda _context, _option, texts: [
            (SegmentGate if "[" in each else Gate).parse(each) for each in texts
        ],
        help=f"A gate: exit with {GATE_FAILED} if the score is lower, as in precision=0.98 or "
        "'recall[country=UK]=0.9'.",
    )(command)


def segmented_by(gates: Iterable[AnyGate]) -> list[str]:
    return [gate.segment.by for gate in gates if isinstance(gate, SegmentGate)]


def verdicts(
    gates: Iterable[AnyGate],
    figures: Figures,
    shared_only: bool,
    *,
    swapped: bool = False,
    segments: Sequence[Segment] = (),
) -> list[GateResult]:
    def verdict(gate: AnyGate) -> GateResult:
        if isinstance(gate, SegmentGate):
            name, failure = gate.figure, gate.failure(segments, shared_only=shared_only)
        else:
            name = gate.name
            failure = gate.failure(figures, shared_only=shared_only, swapped=swapped)
        return GateResult(
            f"{name} is at least {gate.least:g}{', shared-only' * shared_only}", failure
        )

    return list(map(verdict, gates))


def not_live(figures: Figures) -> str | None:
    """Why no gate can pass on these figures, or None if the audit is live."""
    if (status := getattr(figures, "status", "live")) == "live":
        return None
    return f"the audit is {status}, so these may not be the engine's figures"


def exit_code(failed: Iterable[str]) -> int:
    lines = [f"Gate failed: {text(reason)}" for reason in failed]
    if lines:
        click.echo("\n".join(lines), err=True)
    return GATE_FAILED if lines else 0
