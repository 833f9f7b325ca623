"""What a reader must know of scores that leave some records out, in words."""

SAMPLE_FLAG = "--sample entities|records if the prior is a sample of complete entities"


def matches_only_flag(side: str) -> str:
    return (
        f"--{side}-matches-only (for load, --matches-only) if the {side} file leaves out the "
        "records that match nothing"
    )


def of_precision(unjudged: int, worst: float) -> str:
    return (
        f"Precision is shared-only. The newer side has {pairs(unjudged)} with a record that the "
        f"prior lacks: if all were wrong, it would be {_imperfect(worst)}. "
        f"Say {matches_only_flag('prior')}, or {SAMPLE_FLAG}."
    )


def of_recall(unjudged: int, worst: float, *, estimated: bool) -> str:
    basis = "Its recall leaves out lost records" if estimated else "Recall is shared-only"
    return (
        f"{basis}. The prior has {pairs(unjudged)} with a record that the newer side lacks: "
        f"if all were missed, it would be {_imperfect(worst)}. "
        f"Say {matches_only_flag('newer')}."
    )


def of_estimate(stranger_pairs: int) -> str:
    return (
        "The estimate is of the whole newer side: it weighs each labelled entity by how it was "
        f"drawn, and counts as wrong the {pairs(stranger_pairs)} of a labelled record with a "
        "stranger, which no shared-only score sees."
    )


def pairs(count: int) -> str:
    return f"{count:,} pair{'s' * (count != 1)}"


def _imperfect(score: float) -> str:
    return f"{min(score, 0.9999):.4f}"
