"""What the profiler says has run."""

import json

import mxnet as mx


def profiled(call, tmp_path):
    """How often each operator runs in a second call."""
    call()
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"), aggregate_stats=True)
    mx.profiler.dumps(reset=True)
    mx.profiler.set_state("run")
    call()
    mx.profiler.set_state("stop")
    totals = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["operator"]
    return {name: row["Count"] for name, row in totals.items()}
