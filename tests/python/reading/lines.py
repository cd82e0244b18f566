"""Lines of a run's JSON files, for tests of the reader."""

import json


def report(step, values, time=1000.0, **more):
    meters = {name: {"value": value, "count": 1} for name, value in values.items()}
    return {"v": 1, "step": step, "time": time, "meters": meters, **more}


def alert(step, meter="loss"):
    where = {"meter": meter, "rank": 5, "host": "node12"}
    counts = {"nan_count": 3, "inf_count": 0, "ranks_affected": 1, "world_size": 64}
    return {"v": 1, "step": step, "time": 1000.0, **where, **counts}


def slow_rank(step):
    slow = {"meter": "data", "rank": 3, "host": "node1", "seconds": 9.0, "ratio": 8.5}
    return {"v": 1, "step": step, "time": 1000.0, "slow_rank": slow}


def incident(kind, step, ranks=(5,), name="", time=1000.0, **more):
    told = {"kind": kind, "ranks": list(ranks), "host": "node12", "name": name, "note": ""}
    told |= {"message": f"a {kind}", **more}
    return {"v": 1, "step": step, "time": time, "incident": told}


def nonfinite(step, meter="loss", rank=5, **more):
    counts = {"nan_count": 1, "inf_count": 0, "ranks_affected": 1, "world_size": 64}
    return incident("nonfinite", step, [rank], meter, **counts | more)


def marker(resume_step):
    return {"v": 1, "time": 2000.0, "resume_step": resume_step}


CLOSE = {"v": 1, "time": 3000.0, "closed": True, "progress": {"elapsed_seconds": 61}}


def encode(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def append(dir, *lines, file="metrics.jsonl"):
    with (dir / file).open("ab") as out:
        out.write(encode(*lines))
