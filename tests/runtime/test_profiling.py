"""The profiler. Its state belongs to the process, so each test runs a script."""

import json
import textwrap

import pytest

from support.programs import run_script

WORK = """
executor = mx.sym.exp(mx.sym.var("x")).bind(mx.cpu(), [mx.nd.ones(250)])
mx.profiler.set_state("run")
mx.nd.sqrt(mx.nd.sqrt(executor.forward()[0])).asnumpy()
"""


def profile(tmp_path, script, **settings):
    """Returns the events that the file has at exit, and the totals."""
    path = tmp_path / "trace.json"
    settings |= {"filename": str(path), "aggregate_stats": True}
    start = f"path = {str(path)!r}\nmx.profiler.set_config(**{settings})\n"
    done = run_script(start + textwrap.dedent(script) + "\nprint(mx.profiler.dumps(format='json'))")
    return json.loads(path.read_text())["traceEvents"], json.loads(done.stdout)


def named(events, name):
    return [event for event in events if event["name"] == name]


def test_operators_nest_in_their_calls_and_memory_is_counted(tmp_path):
    events, totals = profile(tmp_path, WORK)
    [inner], [outer] = named(events, "exp"), named(events, "MXExecutorForward")
    assert (inner["ph"], inner["pid"], inner["tid"]) == ("X", outer["pid"], outer["tid"])
    assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]
    operators = totals["Time"]["operator"]
    assert {name: row["Count"] for name, row in operators.items()} == {"exp": 1, "sqrt": 2}
    microseconds = sum(event["dur"] for event in named(events, "sqrt"))
    assert operators["sqrt"]["Total"] == pytest.approx(microseconds / 1000, abs=1e-5)
    levels = [event["args"]["Memory: cpu/0"] for event in named(events, "Memory: cpu/0")]
    assert levels == [1000, 2000, 1000, 0]
    memory = totals["Memory"]["Device Storage"]["Memory: cpu/0"]
    assert memory == {"Count": 4, "Min": 0, "Max": 2, "Avg": 1}


@pytest.mark.parametrize(("left_out", "seen"), [("symbolic", "sqrt"), ("imperative", "exp")])
def test_subjects_can_be_left_out(tmp_path, left_out, seen):
    settings = {f"profile_{subject}": False for subject in (left_out, "api", "memory")}
    events, _ = profile(tmp_path, WORK, **settings)
    assert {event["name"] for event in events} == {"process_name", seen}


def test_objects_of_a_domain(tmp_path):
    events, totals = profile(
        tmp_path,
        """
        mx.profiler.set_state("run")
        domain = mx.profiler.Domain('a "quoted" domain')
        task, frame = domain.new_task("task"), domain.new_frame("frame")
        event, counter = mx.profiler.Event("event"), domain.new_counter("counter", 5)
        for step in (task.start, frame.start, event.start, task.stop, frame.stop, event.stop):
            step()
        counter -= 7
        domain.new_marker("marker").mark("global")
        mx.profiler.pause()
        counter += 100
        """,
    )
    for name in ("task", "frame", "event"):
        begin, end = named(events, name)
        assert (begin["ph"], end["ph"], begin["id2"]) == ("b", "e", end["id2"])
    assert [event["args"]["counter"] for event in named(events, "counter")] == [5, -2]
    assert [(event["ph"], event["s"]) for event in named(events, "marker")] == [("i", "g")]
    groups = {event["pid"]: event["args"]["name"] for event in named(events, "process_name")}
    assert groups[named(events, "task")[0]["pid"]] == 'a "quoted" domain'
    assert set(totals["Time"]['a "quoted" domain']) == {"task", "counter"}


def test_file_is_whole_after_each_dump_and_ends_with_the_last(tmp_path):
    events, totals = profile(
        tmp_path,
        """
        import json, os, sys, time
        def in_file(name):
            try:
                return name in {event["name"] for event in json.load(open(path))["traceEvents"]}
            except (OSError, ValueError):  # the dumping thread is still at work
                return False
        mx.profiler.set_state("run")
        x = mx.nd.ones(1)
        while not in_file("_ones"):
            time.sleep(0.01)
        if os.fork() == 0:
            mx.nd.cos(x)
            sys.exit()
        os.wait()
        mx.nd.sin(x)
        mx.profiler.dump(finished=False)
        assert in_file("sin")
        mx.profiler.dump(finished=True)
        mx.nd.tan(x)
        """,
        dump_period=0.01,
    )
    assert [event["name"] for event in events if event.get("cat") == "operator"] == ["_ones", "sin"]
    assert set(totals["Time"]["operator"]) == {"_ones", "sin", "tan"}


def test_autostart_writes_the_file_at_exit(tmp_path):
    run_script(
        f"import os; os.chdir({str(tmp_path)!r}); mx.nd.ones(1)", MXNET_PROFILER_AUTOSTART="1"
    )
    assert named(json.loads((tmp_path / "profile.json").read_text())["traceEvents"], "_ones")


def test_table_is_sorted_and_reset(tmp_path):
    script = "mx.profiler.set_config(filename='', aggregate_stats=True)" + WORK
    script += "for reset in (False, True, False):\n"
    script += "    print(mx.profiler.dumps(reset, sort_by='count', ascending=reset), '%')"
    tables = run_script(script).stdout.split("%")
    rows = [
        [line.split()[:2] for line in table.splitlines() if line.startswith(("exp", "sqrt"))]
        for table in tables[:3]
    ]
    assert rows == [[["sqrt", "2"], ["exp", "1"]], [["exp", "1"], ["sqrt", "2"]], []]


def test_file_that_cannot_be_written_is_named(tmp_path):
    script = f"""
        mx.profiler.set_config(filename={str(tmp_path / "missing/trace.json")!r})
        mx.profiler.set_state("run")
        try:
            mx.profiler.dump()
        except mx.MXNetError as error:
            print(error)
    """
    assert "missing/trace.json" in run_script(script).stdout


def test_mistakes_are_errors():
    script = """
        import pytest
        # The frontend passes the handle of its latest store, even one that it has freed.
        _store, domain = mx.kv.create("local"), mx.profiler.Domain("domain")
        for mistake, cause in [
            (lambda: mx.profiler.set_config(profile_gpu=True), "no setting 'profile_gpu'"),
            (lambda: mx.profiler.set_config(profile_all="yes"), "profile_all cannot be 'yes'"),
            (lambda: mx.profiler.set_config(dump_period=-1), "dump_period cannot be '-1'"),
            (lambda: mx.profiler.set_state("run", "server"), "no servers"),
            (mx.profiler.dump, "has not run"),
            (domain.new_task("idle").stop, "'idle' has not been started"),
            (lambda: domain.new_marker("m").mark("world"), "'world' is not a scope"),
        ]:
            with pytest.raises(mx.MXNetError, match=cause):
                mistake()
    """
    run_script(script)
