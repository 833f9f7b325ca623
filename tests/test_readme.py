"""The README's path from a baseline and a topic to a passing gate, as it is written."""

import re
import shlex
from pathlib import Path

from tests.servers import free_port

README = (Path(__file__).parents[1] / "README.md").read_text()


def test_from_a_baseline_and_a_topic_to_a_passing_gate(kafka, spawn, tmp_path):
    section = README[README.index("## Audit your engine") :]
    truth, _, commands = re.findall(r"```\w*\n(.*?)```", section, re.DOTALL)[:3]
    [publish] = re.findall(r"`(g2audit publish .*?)`", section)
    for name in ("truth.csv", "run.csv"):
        (tmp_path / name).write_text(truth)
    env = {"XDG_DATA_HOME": str(tmp_path), "G2AUDIT_PORT": str(free_port())}

    outputs = {}
    for line in (publish, *commands.splitlines()):
        if words := shlex.split(line.replace("localhost:9092", kafka.address), comments=True):
            process = spawn(*words[1:], env=env)
            if words[1] == "serve":
                process.wait_for_log("Serving audit")
            else:
                assert process.wait() == 0, line
                outputs[words[1], "--min" in words] = process.log
    assert "Audit default is live" in outputs["snapshot", True]
    assert "3 records shared" in outputs["snapshot", True]
