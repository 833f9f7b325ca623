"""Every command of the README, as it is written."""

import re

from tests.pages import README, Terminal, blocks, commands

NOT_RUN = {
    "make test": "It is what runs this test.",
    "make demo": "It would reinstall the suite's own environment. test_demo.py runs its demo.",
    "make kafka": "It takes port 9092. The `kafka` fixture starts the same broker on a free one.",
    "pip install -c constraints.txt '.[embedded]'": "`make test` has just installed that.",
    "deploy/make-env.sh && docker compose up --detach --build": (
        "The suite has no Docker. tests/deploy checks the script and the file."
    ),
}


def test_every_command(kafka, tmp_path):
    inline = re.findall(
        r"`((?:g2audit|curl|make|pip|docker|deploy/\S+) [^`]+)`", README.read_text()
    )
    [rows], [events] = blocks(README, "csv"), blocks(README, "json")
    for name, content in {"truth.csv": rows, "run.csv": rows, "events.jsonl": events}.items():
        (tmp_path / name).write_text(content)

    def the(start):
        [command] = (each for each in inline if each.startswith(start))
        return command

    with Terminal(tmp_path) as terminal:
        terminal.actual["localhost:9092"] = kafka.address
        assert "completion" in terminal.run(the("g2audit --help"))
        terminal.run(the("g2audit publish"))
        said = {}
        for command in commands(README):
            if command.startswith("g2audit serve"):
                worker = terminal.serve(command)
            elif command not in NOT_RUN:
                said[command.split()[1]] = terminal.run(command)
        assert "Audit default is live" in said["snapshot"]
        assert "3 records shared" in said["snapshot"]
        assert "3 records shared" in said["compare"]
        assert "monday" in said["runs"]
        worker.term()

        terminal.env["XDG_DATA_HOME"] = str(tmp_path / "without-kafka")
        terminal.run(the("g2audit doctor"))
        terminal.serve(the("g2audit serve"))
        assert '"events":2' in terminal.run(the("curl"))

    assert {*inline, *commands(README)} - terminal.typed == set(NOT_RUN)
    assert not blocks(README, "python")
