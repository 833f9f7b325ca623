import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import quote

import pytest
import redis

from g2audit_stream.errors import AuditError, BadInput, Conflict, Unavailable, Unwritable
from g2audit_stream.store.redis.connection import connect
from tests.servers import HOST, free_port, wait_until
from tests.servers.redis import RedisCluster, RedisSentinel, RedisServer, SecureRedis


def call(server, *command):
    with server.guard():
        return server.node(command[1]).execute_command(*command)


def refusal(url, *command):
    with closing(connect(url)) as server, pytest.raises(AuditError) as caught:
        call(server, *command) if command else server.check()
    message = str(caught.value)
    assert "\n" not in message
    return type(caught.value), message


@pytest.fixture
def own(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with SecureRedis(tmp_path_factory.mktemp("secure")) as server:
        yield server


@contextmanager
def relay(port, alter):
    """Passes one connection on to `port`. `alter` edits each reply, or hangs up with b""."""

    def run():
        with listener.accept()[0] as client, socket.create_connection((HOST, port)) as upstream:
            while request := client.recv(65536):
                upstream.sendall(request)
                if not (reply := alter(upstream.recv(65536))):
                    return
                client.sendall(reply)

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=run, daemon=True).start()
        yield f"redis://{HOST}:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("redis://example", "redis://example:6379"),
        ("rediss://me:hunter2@[::1]:7000/3", "rediss://[::1]:7000/3"),
        ("redis://example?password=hunter2&db=2", "redis://example:6379/2"),
        ("unix://:hunter2@/run/a%20b.sock?db=1", "unix:///run/a b.sock?db=1"),
        (
            "redis+sentinel://me:hunter2@a:1,b/main/4?sentinel_password=hunter2",
            "redis+sentinel://a:1,b:26379/main/4",
        ),
    ],
)
def test_the_address_has_no_secrets(url, address):
    assert connect(url).address == address


@pytest.mark.parametrize(
    "url",
    [
        "hunter2@example:6379",
        "http://:hunter2@example",
        "redis://",
        "redis://a..b",
        "redis://a:1,b:2",
        "redis://:hunter2/x@example",
        "redis://hunter2:12/x@example",
        "redis://hunter2:12#x@example",
        "redis://me:12?hunter2@example",
        "redis://example/hunter2",
        "redis://example?socket_timeout=0",
        "redis://example?retry_on_timeout=yes",
        "redis://example?ssl_ca_certs=/",
        "rediss://example?ssl_ca_certs=/no/such/hunter2",
        "rediss://example?ssl_check_hostname=no",
        "redis+sentinel://:hunter2@example",
        "unix://relative/path",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput) as caught:
        connect(url)
    assert "hunter2" not in str(caught.value)


def test_threads_share_one_client_in_the_chosen_database(redis_server, redis_url):
    with closing(connect(redis_url)) as server, ThreadPoolExecutor(8) as threads:
        server.check()
        counts = threads.map(lambda _: call(server, "INCR", "count"), range(200))
        assert sorted(counts) == list(range(1, 201))
        assert call(server, "GET", "count") == b"200"
        assert server.primaries() == [server.node("count")]
    assert redis_server.call("GET", "count") is None


def test_an_unreachable_server_is_named():
    port = free_port()
    kind, message = refusal(f"redis://:hunter2@{HOST}:{port}")
    assert kind is Unavailable
    assert f"{HOST}:{port}" in message
    assert "hunter2" not in message


def test_a_command_whose_reply_is_lost_is_not_sent_again(own):
    with relay(own.port, lambda reply: b"" if reply == b":1\r\n" else reply) as url:
        with (
            closing(connect(f"{url}?socket_timeout=1")) as server,
            pytest.raises(Unavailable) as caught,
        ):
            call(server, "INCR", "count")
        # A second attempt would have ended in a timeout, as the relay takes one connection.
        assert "closed by server" in str(caught.value)
    assert own.call("GET", "count") == b"1"


def test_a_frozen_server_times_out_and_a_restarted_one_is_found_again(own):
    with closing(connect(f"{own.url}?socket_timeout=0.5")) as server:
        server.check()
        own.child.stop()
        with pytest.raises(Unavailable, match="Timeout"):
            call(server, "GET", "key")
        own.restart()
        assert call(server, "INCR", "key") == 1


@pytest.mark.parametrize(("interference", "error"), [("write", Conflict), ("crash", Unavailable)])
def test_a_lost_race_is_told_from_a_lost_connection(own, interference, error):
    with closing(connect(own.url)) as server, pytest.raises(error), server.guard():
        transaction = server.node("key").pipeline()
        transaction.watch("key")
        own.call("SET", "key", 1) if interference == "write" else own.kill()
        transaction.multi()
        transaction.set("key", 2).execute()


def test_full_memory(own):
    with closing(connect(own.url)) as server:
        assert server.headroom("key") is None
        own.call("CONFIG", "SET", "maxmemory", 50_000_000)
        call(server, "SET", "key", bytes(10_000_000))
        assert 10_000_000 < server.headroom("key") < 40_000_000
        own.call("CONFIG", "SET", "maxmemory", 1)
        assert server.headroom("key") == 0
        with pytest.raises(Unavailable, match="memory is full"):
            call(server, "SET", "key", 1)
        with pytest.raises(Unavailable, match="memory is full"), server.guard():
            server.node("key").pipeline().set("key", 1).execute()


def test_a_replica_is_unavailable_for_writes(own):
    own.call("REPLICAOF", HOST, free_port())
    kind, message = refusal(own.url, "SET", "key", 1)
    assert kind is Unwritable
    assert "read-only replica" in message


def test_a_failed_disk_is_unavailable(own):
    (own.folder / "dump.rdb").mkdir()
    own.call("CONFIG", "SET", "save", "3600 1")
    own.call("BGSAVE")
    wait_until(lambda: own.call("INFO")["rdb_last_bgsave_status"] == "err")
    kind, message = refusal(own.url, "SET", "key", 1)
    assert kind is Unwritable
    assert "disk" in message


def test_only_a_policy_that_can_evict_state_is_refused(own):
    own.call("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    with closing(connect(own.url)) as server:
        server.check()
    own.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    kind, message = refusal(own.url)
    assert kind is AuditError
    assert "allkeys-lfu" in message


def test_an_old_version_is_refused(own):
    with relay(
        own.port, lambda reply: re.sub(rb"redis_version:\d", b"redis_version:6", reply)
    ) as url:
        kind, message = refusal(url)
    assert kind is AuditError
    assert "7.0 or later" in message


def test_an_echoed_password_is_hidden(tmp_path):
    with RedisServer(tmp_path, rename_command='AUTH ""') as own:
        _, message = refusal(f"redis://:hunter2@{HOST}:{own.port}")
    assert "***" in message
    assert "hunter2" not in message


def test_tls_with_an_acl_user_who_may_not_use_config(secure):
    with closing(connect(secure.url)) as server:
        server.check()
        assert call(server, "INCR", "key") == 1
    kind, message = refusal(secure.url, "CONFIG", "GET", "maxmemory")
    assert kind is AuditError
    assert "denied access" in message


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda url: url.replace("s3cret", "s3cretX"), "refused the login"),
        (lambda url: "rediss://" + url.partition("@")[2], "refused the login"),
        (lambda url: url.partition("?")[0], "TLS"),
        (lambda url: url.replace(HOST, "localhost"), "Hostname mismatch"),
    ],
)
def test_access_mistakes_are_not_worth_retrying(secure, mistake, words):
    kind, message = refusal(mistake(secure.url))
    assert kind is AuditError
    assert words in message
    assert "s3cret" not in message


def test_tls_without_a_password_connects_every_time(tmp_path):
    with SecureRedis(tmp_path) as own:
        own.call("ACL", "SETUSER", "default", "nopass")
        own.client_options["password"] = None
        with closing(connect("rediss://" + own.url.partition("@")[2])) as server:
            for count in range(1, 21):
                assert call(server, "INCR", "key") == count
                server.close()
        assert own.call("INFO")["total_connections_received"] <= 20 + 3  # and three of our own


def test_a_client_certificate(tmp_path):
    with SecureRedis(tmp_path, tls_auth_clients="yes") as own:
        refusal(own.url)
        cert, key = quote(str(own.certificates.cert)), quote(str(own.certificates.key))
        with closing(connect(f"{own.url}&ssl_certfile={cert}&ssl_keyfile={key}")) as server:
            assert call(server, "INCR", "key") == 1


def test_sentinel_failover(tmp_path):
    with RedisSentinel(tmp_path) as group:
        assert "no service named 'typo'" in refusal(group.url.replace("/audits", "/typo"))[1]
        kind, message = refusal(group.url.partition("?")[0])
        assert kind is AuditError
        assert "sentinel_password" in message

        first_one_down = group.url.replace("@", f"@{HOST}:{free_port()},")
        with closing(connect(first_one_down)) as server:
            server.check()
            assert call(server, "INCR", "key") == 1
            old, new = group.nodes
            wait_until(lambda: new.call("GET", "key"))
            old.kill()
            with pytest.raises(Unavailable):
                call(server, "INCR", "key")
            assert wait_until(lambda: call(server, "INCR", "key"), ignoring=Unavailable) == 2
            assert new.call("GET", "key") == b"2"


def test_cluster(tmp_path):
    with RedisCluster(tmp_path) as cluster, closing(connect(cluster.url)) as server:
        server.check()
        for number in range(30):
            keys = f"a:{{{number}}}", f"b:{{{number}}}"
            server.node(keys[0]).pipeline().set(keys[0], 1).set(keys[1], 1).execute()
        sizes = [primary.dbsize() for primary in server.primaries()]
        assert (len(sizes), sum(sizes), all(sizes)) == (3, 60, True)

        seed, second, third = cluster.nodes
        key = second.call("RANDOMKEY").decode()
        cluster.move(key, second, third)
        with pytest.raises(redis.exceptions.MovedError):
            second.call("GET", key)

        third.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        with pytest.raises(AuditError, match="allkeys-lru"):
            server.check()

        seed.kill()
        with pytest.raises(Unavailable, match="moved"):
            call(server, "INCR", key)
        assert call(server, "INCR", key) == 2
