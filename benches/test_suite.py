"""The suite's own checks can fail: a faulty server is caught, and a missed target is called missed."""

import socket
import subprocess
import unittest
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner.results import Result


def load_errors(reply: Callable[[bytes], bytes], *options: str) -> str:
    """Serve the load generator's first frame and one batch, and return its standard error."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        command = ["build/bench/load", f"127.0.0.1:{listener.getsockname()[1]}", "depth=4", *options]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as load:
            assert load.stdin and load.stderr
            load.stdin.write("1 0\n")
            load.stdin.close()
            with listener.accept()[0] as connection, suppress(ConnectionError):
                while answer := reply(connection.recv(4096)):
                    connection.sendall(answer)
            return load.stderr.read()


class LoadGenerator(unittest.TestCase):
    def test_accepts_a_right_server(self) -> None:
        self.assertEqual(load_errors(lambda data: data), "")
        self.assertEqual(
            load_errors(lambda data: b"".join(x * 1000 for x in data.splitlines(True)), "push=1"), ""
        )

    def test_catches_a_wrong_byte(self) -> None:
        self.assertIn("wrong byte", load_errors(lambda data: data[:9] + b" " + data[10:]))

    def test_catches_a_wrong_last_copy(self) -> None:
        self.assertIn("wrong byte", load_errors(lambda data: data * 999 + data[::-1], "push=1"))

    def test_checks_a_file_to_its_last_byte(self) -> None:
        part = Path("build/bench/sent-file").read_bytes()[:4096]

        def errors(reply: bytes) -> str:
            return load_errors(lambda data: reply * data.count(b"\n"), "size=4", "file=1")

        self.assertEqual(errors(part), "")
        self.assertIn("wrong byte", errors(part[:-1] + bytes([part[-1] ^ 1])))

    def test_a_split_batch_ends_inside_a_frame(self) -> None:
        self.assertIn("more than it was asked for", load_errors(lambda data: data, "split=5"))

    def test_catches_frames_out_of_order(self) -> None:
        self.assertIn("wrong byte", load_errors(lambda data: b"".join(data.splitlines(True)[::-1])))

    def test_catches_a_surplus_byte(self) -> None:
        self.assertIn("more than it was asked for", load_errors(lambda data: data + b"x"))

    def test_catches_an_early_close(self) -> None:
        self.assertIn("closed a connection", load_errors(lambda _: b""))


class Verdicts(unittest.TestCase):
    def test_the_hardest_peer_counts_round_by_round(self) -> None:
        costs: dict[str, list[float]] = {
            "netreel-c": [10, 20, 40],
            "netty-nio": [100, 200, 400],
            "netty-epoll": [25, 30, 60],
        }
        (verdict,) = Result("", costs, {}, {}).verdicts("pooled")
        self.assertEqual((verdict.peer, verdict.met, verdict.close), ("netty-epoll", False, True))
        self.assertAlmostEqual(verdict.measured.median, 2 / 3)

    def test_pooled_runs_keep_their_rounds_paired(self) -> None:
        first, second = Result("", {}, {}, {}), Result("", {}, {}, {})
        for result, ours, theirs in ((first, 1, 4), (second, 30, 60), (second, 90, 100)):
            result.add("netreel-c", ours, 0)
            result.add("epoll", theirs, 0)
        second.pool(first)
        self.assertEqual(second.ratio("netreel-c", "epoll"), (0.5, 0.25, 0.9))
        first.fail("epoll", "")
        with self.assertRaisesRegex(ValueError, "epoll"):
            second.pool(first)
