import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import g2audit_stream
from g2audit_stream.errors import AuditError, Unavailable
from g2audit_stream.store.redis import embedded
from g2audit_stream.store.redis.connection import connect
from tests.servers import wait_until
from tests.servers.process import Child, tool

USER = """
import sys, time, pathlib, redis
from g2audit_stream.store.redis import embedded
client = redis.from_url(embedded.start(pathlib.Path(sys.argv[1])).url)
print("joined", client.incr("users"), client.info()["run_id"], flush=True)
time.sleep(120)
"""


def user_command(folder):
    return [sys.executable, "-c", USER, str(folder)]


def call(handle, *command):
    with closing(connect(handle.url)) as server, server.guard():
        return server.node("").execute_command(*command)


def running(folder):
    """The server removes its socket only when it stops cleanly."""
    return (folder / "redis" / "redis.sock").exists()


def test_it_is_private_and_durable(tmp_path):
    with embedded.start(tmp_path) as handle:
        names = ("port", "appendonly", "appendfsync", "maxmemory-policy", "save")
        values = [call(handle, "CONFIG", "GET", name)[1] for name in names]
        assert values == [b"0", b"yes", b"always", b"noeviction", b""]
        assert stat.S_IMODE((tmp_path / "redis").stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["plain", "a \"b\" 'c' ?#%41\né", "long" * 40])
def test_state_survives_a_restart_whatever_the_path(tmp_path, name):
    for expected in (1, 2):
        with embedded.start(tmp_path / name) as handle:
            assert call(handle, "INCR", "starts") == expected
        assert not running(tmp_path / name)


def test_a_link_folder_that_others_can_use_is_refused(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        monkeypatch.setattr(tempfile, "tempdir", short)
        links = Path(short, f"g2audit-{os.getuid()}")
        links.mkdir()
        links.chmod(0o777)
        with pytest.raises(AuditError, match="not private"):
            embedded.start(tmp_path / ("long" * 40))


def test_the_last_user_stops_it(tmp_path):
    first, second = embedded.start(tmp_path), embedded.start(tmp_path)
    first.close()
    first.close()
    assert call(second, "PING")
    second.close()
    second.revive()
    assert not running(tmp_path)


def test_acknowledged_writes_survive_kill_9(tmp_path):
    with embedded.start(tmp_path) as handle, closing(connect(handle.url)) as server:
        for _ in range(3):
            acknowledged = call(handle, "INCR", "count")
            pid = call(handle, "INFO")["process_id"]
            threading.Timer(0.1, os.kill, (pid, signal.SIGKILL)).start()
            with suppress(Unavailable), server.guard():
                while True:
                    acknowledged = server.node("count").incr("count")
            handle.revive()
            assert int(call(handle, "GET", "count")) - acknowledged in (0, 1)


def test_start_waits_through_loading(tmp_path, monkeypatch):
    with embedded.start(tmp_path) as handle:
        call(handle, "EVAL", "for i = 1, 5000 do redis.call('SET', i, i) end", 0)
    # Redis's own setting for slowing a load, in microseconds a command.
    monkeypatch.setattr(embedded, "_CONFIG", embedded._CONFIG + "key-load-delay 50\n")
    with embedded.start(tmp_path) as handle:
        assert call(handle, "DBSIZE") == 5000


def test_users_that_start_at_once_share_one_server_which_outlives_their_killing(tmp_path):
    with ExitStack() as stack:
        users = [stack.enter_context(Child(user_command(tmp_path))) for _ in range(4)]
        for user in users:
            user.wait_for_log("\n")
            user.kill()
        (run_id,) = {user.log.split()[2] for user in users}
    with embedded.start(tmp_path) as handle:
        assert call(handle, "GET", "users") == b"4"
        assert str(call(handle, "INFO")["run_id"]) == run_id
    assert not running(tmp_path)


@pytest.mark.parametrize("alone", [True, False])
def test_ctrl_c_on_the_starter_stops_it_only_if_nobody_else_uses_it(tmp_path, alone):
    with ExitStack() as stack:
        starter = stack.enter_context(
            subprocess.Popen(user_command(tmp_path), stdout=subprocess.PIPE, process_group=0)
        )
        stack.callback(starter.kill)
        assert starter.stdout.readline().startswith(b"joined")
        other = None if alone else stack.enter_context(embedded.start(tmp_path))
        os.killpg(starter.pid, signal.SIGINT)
        starter.wait(30)
        assert not running(tmp_path) if alone else call(other, "GET", "users") == b"1"


def test_a_server_that_died_is_started_by_the_next_user(tmp_path):
    with embedded.start(tmp_path) as first:
        call(first, "SET", "key", "kept")
        os.kill(call(first, "INFO")["process_id"], signal.SIGKILL)
        wait_until(lambda: not first._send(b"PING"))
        with embedded.start(tmp_path):
            assert call(first, "GET", "key") == b"kept"


def test_a_damaged_log_is_reported(tmp_path):
    embedded.start(tmp_path).close()
    next(tmp_path.rglob("*.incr.aof")).write_bytes(b"not a command\r\n")
    with pytest.raises(AuditError, match=r"did not start: Bad file format.*redis\.log"):
        embedded.start(tmp_path)


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    embedded.start(tmp_path).close()
    log = next(tmp_path.rglob("*.incr.aof"))
    log.unlink()
    log.symlink_to("/dev/full")
    with (
        g2audit_stream.connect(data_dir=tmp_path) as client,
        pytest.raises(Unavailable, match=r"the disk of .* is full"),
    ):
        client.audit().store.create()

    # On a disk with no room at all, the log ends with a warning that every start gives.
    monkeypatch.setattr(embedded.Embedded, "_launch", lambda *_: None)
    (tmp_path / "redis" / "redis.log").write_text("# WARNING Memory overcommit must be enabled!")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(AuditError, match=r"did not start: the disk of .* is full"):
        embedded.start(tmp_path)


def test_a_data_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AuditError, match="Not a directory"):
        embedded.start(tmp_path / "file")


def test_an_old_server_is_passed_over_and_a_missing_one_explained(tmp_path, monkeypatch):
    real = tool("redis-server")
    old = tmp_path / "redis-server"
    old.write_text("#!/bin/sh\necho Redis server v=6.0.16\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(AuditError, match=r"\[embedded\] extra"):
        embedded.find_server()
    (tmp_path / "valkey-server").symlink_to(real)
    assert embedded.find_server() == tmp_path / "valkey-server"
