"""On shell scripts that stand in for the executable."""

import os
import pickle
import select
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxbo import problems

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts"),
]

ECHO = "tail -n 69 input.txt > output.txt"
CENTRE = np.full(124, 0.5)


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Writes a stand-in, and checks afterwards that its runs left no files behind."""
    scratch, path = tmp_path / "scratch", tmp_path / "mopta $x; 08"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def write(body):
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    yield write
    assert list(scratch.iterdir()) == []


@pytest.fixture
def child(tmp_path):
    """A command that starts a child, which holds a pipe open for as long as it lives."""
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    yield f"exec 3> '{tmp_path}/pipe'; echo started >&3; sleep 30 &", pipe
    os.close(pipe)


def read(pipe):
    """The next bytes, which are empty once every writer has ended."""
    assert select.select([pipe], [], [], 5)[0]
    return os.read(pipe, 100)


def test_value_and_its_parts(script):
    body = """awk '{s += $1; x[NR] = $1} END {printf "  %.17E\\r\\n\\n", s
        for (i = 1; i <= 68; i++) printf "  %.17E\\n", x[i] - 0.5}' input.txt > output.txt"""
    problem = problems.mopta08(script(body))
    x = np.r_[0.75, 1, np.full(122, 0.25)]
    result = problem.evaluate(x)
    assert (problem.name, problem.dim, result.objective) == ("mopta08", 124, 32.25)
    assert result.constraints.tolist() == [0.25, 0.5] + [-0.25] * 66
    assert result.value == problem(x) == pickle.loads(pickle.dumps(problem))(x) == 39.75


def test_concurrent_calls_each_get_their_own_point_exactly(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = problems.mopta08(script(f"sleep 0.05; {ECHO}").name, timeout=np.inf)
    xs = np.random.default_rng(0).random((4, 124)) ** 9
    with ThreadPoolExecutor(4) as pool:
        results = [np.hstack(result) for result in pool.map(problem.evaluate, xs)]
    np.testing.assert_array_equal(results, xs[:, -69:])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{ECHO}; echo no licence >&2; exit 3", "exit status 3. It printed 'no licence'"),
        ("kill -KILL $$", "crashed with signal 9 .*It printed nothing"),
        ("seq 100000; read answer", r"exit status 1\. It printed .{400,700}100000'"),
        ("echo done", "wrote no output.txt. It printed 'done'"),
        (": > output.txt", "not 69 finite numbers.*found 0"),
        ("seq 68 > output.txt", "found 68"),
        ("seq 70 > output.txt", "found 70"),
        ("(seq 68; echo NaN) > output.txt", "number 69 is NaN"),
        ("(seq 68; echo '****') > output.txt", r"'\*\*\*\*'"),
        (r"printf '\377' > output.txt", "not 69 finite numbers"),
    ],
)
def test_crash_or_bad_output(script, body, cause):
    with pytest.raises(RuntimeError, match=cause):
        problems.mopta08(script(body))(CENTRE)


def test_a_hang_is_killed_with_its_children(script, child):
    start, pipe = child
    problem = problems.mopta08(script(f"trap '' TERM; echo stuck; {start} wait"), timeout=1)
    with pytest.raises(TimeoutError, match=r"timeout of 1 s\. It printed 'stuck'"):
        problem(CENTRE)
    assert [read(pipe), read(pipe)] == [b"started\n", b""]


def test_children_do_not_outlive_a_good_run(script, child):
    start, pipe = child
    assert problems.mopta08(script(f"{start} {ECHO}"))(CENTRE) == 340.5
    assert [read(pipe), read(pipe)] == [b"started\n", b""]


def test_an_interrupt_kills_the_run(script, child, monkeypatch):
    start, pipe = child

    def interrupted_join(*_):
        assert read(pipe) == b"started\n"
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "join", interrupted_join)
        problems.mopta08(script(f"{start} wait"))(CENTRE)
    assert read(pipe) == b""


def test_bad_points_start_no_run(script):
    problem = problems.mopta08(script("exit 1"))
    assert np.isnan(problem(np.full(124, np.nan)))
    with pytest.raises(ValueError, match=r"shape \(124,\)"):
        problem.evaluate([0.5])


def test_unusable_executable_or_timeout(script, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file absent .*https://"):
        problems.mopta08(tmp_path / "absent")
    with pytest.raises(IsADirectoryError, match="name the executable"):
        problems.mopta08(tmp_path)
    path = script(ECHO)
    with pytest.raises(ValueError, match="positive number of seconds"):
        problems.mopta08(path, timeout=0)
    path.write_text("<!DOCTYPE html>")
    with pytest.raises(RuntimeError, match=r"Cannot start .*format error.*https://"):
        problems.mopta08(path)(CENTRE)
    path.chmod(0o644)
    with pytest.raises(PermissionError, match=r"chmod \+x"):
        problems.mopta08(path)
