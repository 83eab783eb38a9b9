"""What `livescope.observe` records, and when a trace is current."""

import ctypes
import errno
import importlib
import logging
import multiprocessing
import os
import pickle
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

import livescope
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the native hooks")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work/in").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    Path("a.txt").write_text("1")
    os.symlink("a.txt", "latest")


def traced(work):
    with livescope.observe() as trace:
        work()
    return pickle.loads(pickle.dumps(trace))


def read(name="a.txt"):
    return Path(name).read_text()


def write(name="a.txt", text="2"):
    Path(name).write_text(text)


def write_keeping_times():
    before = os.stat("a.txt")
    write()
    os.utime("a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))


def in_thread():
    thread = threading.Thread(target=read)
    thread.start()
    thread.join()


def in_forked_child():
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=read)
        child.start()
    child.join()


def relative_to_descriptor():
    descriptor = os.open(".", os.O_RDONLY)
    os.close(os.open("a.txt", os.O_RDONLY, dir_fd=descriptor))
    os.close(descriptor)


def relink():
    os.remove("latest")
    os.symlink("./a.txt", "latest")


def publish_folder():
    os.mkdir("draft")
    write("draft/x")
    os.rename("draft", "out")


@pytest.mark.parametrize(
    ("work", "change", "expected"),
    [
        (read, write, "a.txt: content changed"),
        (read, write_keeping_times, "a.txt: content changed"),
        (read, lambda: os.remove("a.txt"), "a.txt: no longer exists"),
        (read, lambda: os.chdir("in"), "a.txt: no longer exists"),
        (in_thread, write, "a.txt: content changed"),
        (in_forked_child, write, "a.txt: content changed"),
        (relative_to_descriptor, write, "a.txt: content changed"),
        (lambda: read("latest"), write, "latest: content changed"),
        (lambda: read(os.path.abspath("a.txt")), lambda: os.chdir("in"), "the working folder is no longer"),
        (lambda: os.readlink("latest"), relink, "latest: link changed"),
        (lambda: os.path.exists("b.txt"), lambda: write("b.txt"), "b.txt: now exists"),
        (lambda: os.path.getsize("a.txt"), lambda: write(text="22"), "a.txt: size or time changed"),
        (lambda: os.listdir("in"), lambda: write("in/new"), "in: listing changed"),
        (lambda: write("out"), lambda: write("out", "3"), "out: content changed since the run wrote it"),
        (lambda: os.remove("a.txt"), write, "a.txt: now exists"),
        (lambda: os.makedirs("x/y"), lambda: os.rmdir("x/y"), "x/y: no longer exists"),
        (publish_folder, lambda: os.remove("out/x"), "out/x: no longer exists"),
    ],
)
def test_a_change_is_noticed_and_named(work, change, expected):
    trace = traced(work)
    assert (trace.changes(), trace.untracked, trace.is_current()) == ([], [], True)
    change()
    (found,) = trace.changes()
    assert expected in found and not trace.is_current()


def scratch():
    with tempfile.TemporaryDirectory(dir=".") as name:
        write(f"{name}/x")
        read(f"{name}/x")


def log_a_line():
    handler = logging.FileHandler("run.log")
    handler.setFormatter(logging.Formatter("%(asctime)s"))
    handler.emit(logging.makeLogRecord({}))
    handler.close()


@pytest.mark.parametrize(
    ("work", "change"),
    [
        (read, lambda: (os.remove("a.txt"), write(text="1"))),
        (read, lambda: write("other")),
        (scratch, scratch),
        (log_a_line, log_a_line),
        (lambda: read("/proc/uptime"), lambda: None),
        (
            lambda: list(importlib.import_module("importlib.metadata").distributions(path=["."])),
            lambda: write("b"),
        ),
    ],
)
def test_a_change_that_a_run_would_not_meet(work, change):
    trace = traced(work)
    change()
    assert trace.changes() == []


@pytest.mark.parametrize("work", [lambda: write(text=read() + "1"), lambda: (read(), os.remove("a.txt"))])
def test_replacing_a_file_that_was_read_cannot_be_checked(work):
    assert [(it.kind, str(it)) for it in traced(work).untracked] == [
        ("files", "a.txt changed during the run")
    ]


def test_sqlite_is_seen_and_keeps_its_locks():
    writer = sqlite3.connect("d.db", isolation_level=None)
    writer.execute("create table t(n)")
    writer.execute("begin immediate")

    with livescope.observe() as trace:
        connection = sqlite3.connect("d.db")
        connection.execute("select * from t").fetchall()
    lock = "import sqlite3; sqlite3.connect('d.db', timeout=0).execute('begin immediate')"
    assert b"locked" in subprocess.run([sys.executable, "-c", lock], capture_output=True, check=False).stderr
    assert trace.is_current()
    writer.execute("insert into t values (1)")
    writer.execute("commit")
    assert trace.changes() == [f"{os.path.abspath('d.db')}: content changed"]
    connection.close(), writer.close()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_a_library_that_is_loaded_during_the_run(binding):
    write("r.c", '#include <stdio.h>\nint first(void) { FILE *f = fopen("a.txt", "r"); return fgetc(f); }')
    subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-z,relro,-z,{binding}", "r.c", "-o", "r.so"], check=True)
    trace = traced(lambda: ctypes.CDLL("./r.so").first())
    write()
    assert trace.changes() == ["a.txt: content changed"]


def test_errors_keep_their_errno():
    with livescope.observe():
        for name, code in ("absent", errno.ENOENT), ("a.txt/x", errno.ENOTDIR), ("in", errno.EISDIR):
            with pytest.raises(OSError) as caught:
                os.open(name, os.O_WRONLY)
            assert caught.value.errno == code


def test_variables_count_by_digest_and_a_copy_of_all_does_not(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "example-value")
    monkeypatch.setenv("AN_OTHER", "1")
    copies = traced(lambda: (dict(os.environ), os.environ.copy(), os.getenv("OMP_NUM_THREADS")))
    trace = traced(lambda: (list(os.environ), os.getenv("A_TOKEN"), "AN_UNSET" in os.environ))
    assert b"example-value" not in pickle.dumps(trace)
    for name in "A_TOKEN", "AN_OTHER", "AN_UNSET", "OMP_NUM_THREADS":
        monkeypatch.setenv(name, "2")
    assert copies.is_current()
    assert trace.changes() == [f"environment variable {name} changed" for name in ("AN_UNSET", "A_TOKEN")]


def test_the_date_counts_and_timers_and_log_lines_do_not(run):
    done = run("""
        import datetime, logging, os, time, livescope
        def zone(name):
            os.environ["TZ"] = name
            time.tzset()
        zone("WEST+12")
        logging.basicConfig(format="%(asctime)s")
        traces = []
        for work in datetime.date.today, lambda: time.strftime("%d"), time.time, lambda: logging.warning("x"):
            with livescope.observe() as trace:
                work()
            traces.append(trace)
        zone("EAST-14")
        print([trace.is_current() for trace in traces])
    """)
    assert done.stdout == "[False, False, True, True]\n", done.stderr


def test_what_an_import_does_is_left_out_but_the_module_counts(load):
    write("../a_plugin.py", "import random\nrandom.random()\nTEXT = open('a.txt').close()\nRATE = 1")
    importlib.invalidate_caches()
    trace = traced(lambda: importlib.import_module("a_" + "plugin"))
    write()
    random.random()
    assert trace.changes() == []
    sys.modules["a_plugin"].RATE = 2
    assert trace.changes() == ["a_plugin: its code, values or version changed"]
    del sys.modules["a_plugin"]


def test_a_class_that_a_pickle_names_counts(load):
    m = load("class Model:\n    gain = 1")
    data = pickle.dumps(m.Model())
    trace = traced(lambda: pickle.loads(data))
    assert trace.is_current()
    m.Model.gain = 2
    assert not trace.is_current()


def test_programs_and_sockets_are_untracked_with_the_users_line():
    with socket.create_server(("127.0.0.1", 0)) as server, livescope.observe() as trace:
        line = sys._getframe().f_lineno
        subprocess.run(["true"], check=True)
        client = socket.create_connection(server.getsockname())
        reused = traced(lambda: client.send(b"x"))
        client.close()
    found = {(it.kind, it.file, it.line) for it in trace.untracked}
    assert found == {("processes", __file__, line + 1), ("network", __file__, line + 2)}
    assert [it.kind for it in reused.untracked] == ["network"] and not trace.is_current()


def test_runs_nest_and_each_sees_a_repeated_read():
    with livescope.observe() as outer:
        inner = [traced(read), traced(read), traced(lambda: None)]
    write()
    assert [trace.is_current() for trace in (outer, *inner)] == [False, False, False, True]


def test_a_trace_is_used_once_and_read_after_its_block():
    with livescope.observe() as trace, pytest.raises(RuntimeError, match="after its `with` block"):
        trace.is_current()
    with pytest.raises(RuntimeError, match="observes one block"), trace:
        pass


def test_the_hooks_come_with_the_first_run_and_leave_keys_alone(run):
    done = run("""
        import logging, os, random, numpy, livescope
        class Mine(logging.Formatter): pass
        RNG = random.Random(1)
        def f(name): return Mine(), RNG, os.environ[name], os.getenv("HOME"), random.seed(1), numpy.random.seed(1)
        before = livescope.fingerprint(f), type(os.environ.encodekey).__name__
        with livescope.observe():
            print(before[1], type(os.environ.encodekey).__name__, livescope.fingerprint(f) == before[0])
    """)
    assert done.stdout == "function Wrapper True\n", done.stderr


def test_threads_signals_forks_and_exit_do_not_disturb_the_hooks(run):
    done = run("""
        import ctypes, os, signal, threading, warnings, livescope
        warnings.simplefilter("ignore")
        def busy():
            while True:
                with livescope.observe():
                    open("main.py").close(), os.listdir("."), ctypes.CDLL(None).getpid
        for _ in range(3):
            threading.Thread(target=busy, daemon=True).start()
        signal.signal(signal.SIGALRM, lambda *_: os.path.exists("x"))
        with livescope.observe():
            signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        for _ in range(20):
            if (child := os.fork()) == 0:
                with livescope.observe() as trace:
                    open("main.py").close()
                os._exit(not trace.is_current())
            assert os.waitpid(child, 0)[1] == 0
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    assert (done.returncode, done.stderr) == (0, "")
