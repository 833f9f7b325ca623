"""What a reader must know of scores that leave some records out, in words."""

from collections.abc import Iterator

from g2audit_stream.core.sides import OTHER, Side

SAMPLE_FLAG = "--sample entities|records if the prior is a sample of complete entities"


def flags(lacking: Side, *, swapped: bool) -> Iterator[str]:
    """The ways to say why a side lacks records. A swapped view has no estimate."""
    leaves_out = "leaves out the records that match nothing"
    if swapped:
        yield f"--matches-only to load --{OTHER[lacking]} (here the {lacking}) if it {leaves_out}"
        return
    yield f"--{lacking}-matches-only (for load, --matches-only) if the {lacking} file {leaves_out}"
    if lacking == "prior":
        yield SAMPLE_FLAG


def of_precision(unjudged: int, worst: float, *, swapped: bool) -> str:
    return (
        f"Precision is shared-only. The newer side has {pairs(unjudged)} with a record that the "
        f"prior lacks: if all were wrong, it would be {_imperfect(worst)}. "
        f"{_say('prior', swapped)}"
    )


def of_recall(unjudged: int, worst: float, *, estimated: bool, swapped: bool) -> str:
    basis = "Its recall leaves out lost records" if estimated else "Recall is shared-only"
    return (
        f"{basis}. The prior has {pairs(unjudged)} with a record that the newer side lacks: "
        f"if all were missed, it would be {_imperfect(worst)}. "
        f"{_say('newer', swapped)}"
    )


def of_estimate(stranger_pairs: int, late_pairs: int) -> str:
    method = (
        "weighs each labelled entity by how it was drawn, and counts as wrong the "
        f"{pairs(stranger_pairs)} of a labelled record with a stranger, which no shared-only "
        "score sees."
    )
    if not late_pairs:
        return f"The estimate is of the whole newer side: it {method}"
    return (
        f"The estimate leaves out {pairs(late_pairs)} of a labelled record with a late one, which "
        "the audit first saw after the labelling. If those records are not really new, precision "
        f"is overstated: load the sample again without --labelled-at TIME. The estimate {method}"
    )


def pairs(count: int) -> str:
    return f"{count:,} pair{'s' * (count != 1)}"


def _say(lacking: Side, swapped: bool) -> str:
    return f"Say {', or '.join(flags(lacking, swapped=swapped))}."


def _imperfect(score: float) -> str:
    return f"{min(score, 0.9999):.4f}"
