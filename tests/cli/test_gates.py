import pytest

from g2audit_stream.core.gates import FIGURES
from tests.helpers import frame


@pytest.fixture(params=["snapshot", "compare"])
def gate(request, g2audit):
    def run(prior, newer, gates, sample=""):
        frame(prior).write_csv("p.csv")
        frame(newer).write_csv("n.csv")
        if request.param == "compare":
            return g2audit(f"compare -p p.csv -n n.csv {sample} {gates}")
        g2audit(f"load --prior p.csv {sample}")
        g2audit("load --newer n.csv")
        return g2audit(f"snapshot {gates}")

    return run


@pytest.mark.parametrize(
    ("prior", "newer", "gates", "reason"),
    [
        ("AB CD", "ABCD", "--min recall=1 --min precision=0.33 --min coverage=1", None),
        (
            "AB CD",
            "ABCD",
            "--min recall=1 --min Precision=0.34",
            "precision is 0.333333, below 0.34",
        ),
        ("AB CD", "AB", "--min coverage=0.9", "coverage is 0.5, below 0.9"),
        ("A B", "A B", "--min f1=0", "f1 is unknown"),
        (
            "AB",
            "ABX",
            "--min precision=0.9",
            "precision is 1, but may be 0.333333, below 0.9",
        ),
        ("AB", "ABX", "--min f1=0.9", "--sample"),
        ("AB", "ABX", "--min bcubed.precision=0.9", "--shared-only"),
        ("AB", "ABX", "--min precision=0.3 --min recall=1", None),
        ("AB", "ABX", "--min precision=0.9 --shared-only", None),
        ("A B C", "ABCX", "--min precision=0.9", "precision is 0, below 0.9"),
    ],
)
def test_verdicts(gate, prior, newer, gates, reason):
    code, _, err = gate(prior, newer, gates)
    assert (code, err) == (0, "") if reason is None else code == 3 and reason in err


def test_a_declared_sample_is_gated_on_its_estimate(gate):
    code, out, err = gate("AB", "ABX", "--min precision=0.9", "--sample entities")
    assert (code, err) == (3, "Gate failed: precision is 0.5, below 0.9\n")
    assert out.index("estimated") < out.index("pairwise")


def test_outside_pairs_are_never_hidden(gate):
    out = gate("AB", "ABX", "")[1]
    assert "shared-only" in out
    assert "if all were wrong, it would be 0.3333" in out
    assert "--sample entities|records" in out


@pytest.mark.parametrize("text", ["precision", "precision=98", "precision=nan", "speed=1"])
def test_a_mistaken_gate_is_not_a_failed_one(gate, text):
    code, _, err = gate("AB", "AB", f"--min {text}")
    assert (code, err.count("\n")) == (2, 1)


SAMPLED = [name for name in FIGURES if not name.startswith("labelled")]
SAMPLED += [f"precision[{each}]" for each in ("data-source=(none)", "source-pair=(none)+(none)")]


def test_shared_only_keeps_a_samples_estimate(gate):
    code, _, err = gate("AB", "ABX", "--min precision=0.9 --shared-only", "--sample entities")
    assert (code, err) == (3, "Gate failed: precision is 0.5, below 0.9\n")


def test_so_does_a_gate_on_a_fall(g2audit):
    frame("AB").write_csv("p.csv")
    frame("ABX").write_csv("n.csv")
    command = "compare -p p.csv --sample entities --before p.csv -n n.csv --shared-only"
    assert "fell from 1 to 0.5" in g2audit(f"{command} --max-drop precision=0.1")[2]


def test_pairs_outside_a_sample_fail_no_gate(gate):
    gates = " ".join(f"--min '{name}=1'" for name in SAMPLED)
    assert gate("AB CD", "AB CD EFG", gates, "--sample entities")[::2] == (0, "")


@pytest.mark.parametrize(
    ("name", "worst"),
    [
        ("pairwise.precision", "0.25"),  # 2 true pairs, and 6 with a stranger
        ("precision[source-pair=(none)+(none)]", "0.25"),
        ("precision[data-source=(none)]", "0.4"),  # of the partners of A, B, C and D
        ("bcubed.precision", "0"),
        ("homogeneity", "0"),
    ],
)
def test_pairs_with_strangers_do(gate, name, worst):
    code, _, err = gate("AB CD", "ABEF CDG XYZ", f"--min '{name}=0.5'", "--sample entities")
    assert code == 3 and f"is 1, but may be {worst}," in err
