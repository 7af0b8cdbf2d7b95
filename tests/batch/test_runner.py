from dataclasses import dataclass
from pathlib import Path

import pytest

from ldsproof import Unsupported, api
from ldsproof.batch import workers
from ldsproof.batch.runner import Entry, RunOptions, file_source
from ldsproof.pipeline import Outcome, judge_sources
from ldsproof.prove import Report, Result, Status
from tests.batch.jobs import outcomes, runs, words
from tests.cli.support import ldsproof, logic, solution, write


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_distinct_job_runs_once_and_outcomes_keep_their_order(jobs):
    texts = ["a b a c", "c d", "", "e a", "b", "f d"]
    assert words(*texts, jobs=jobs) == " ".join(texts).split()
    assert sorted(runs()) == list("abcdef")


def test_a_worker_that_dies_costs_only_its_own_layout():
    expected = ["a", "unknown", *"bcdefgh", "unknown", "unknown", "unknown", "i"]
    assert (
        words("a die b c d e f g h raise die", "x unreadable", "i", jobs=2, cache=Path("cache")) == expected
    )
    assert sorted(runs()) == sorted([*"abcdefghi", "die", "raise"])


def test_a_lost_layout_is_tried_again_by_the_next_run():
    assert words("a die-once", jobs=2, cache=Path("cache")) == ["a", "unknown"]
    assert words("a die-once", jobs=2, cache=Path("cache")) == ["a", "die-once"]
    assert runs().count("a") == 1


def test_a_layout_that_takes_too_long_is_unknown():
    first, second = outcomes("hang a", timeout_seconds=1)
    assert "time limit" in first.outcome["reason"]
    assert second.outcome["word"] == "a"


def test_an_interrupted_run_loses_no_finished_proof():
    interrupted = outcomes("a b c d", cache=Path("cache"))
    next(interrupted), next(interrupted)
    interrupted.close()
    assert words("a b c d", cache=Path("cache")) == list("abcd")
    assert runs() == list("abcd")


def test_shards_and_workers_give_the_serial_results():
    write("a.yaml", logic(*(solution(pad) for pad in (0, 4, 0, 8))))
    write("b.yaml", logic(solution(tile=2), solution(CustomKernelName="by_hand")))

    def results(*flags):
        return ldsproof("prove", ".", "--json", "--no-cache", *flags).json["results"]

    serial, shards = results(), [results("--shard", f"{part}/3") for part in (1, 2, 3)]
    assert len(serial) == 6
    assert all(shards)
    assert sorted((result for shard in shards for result in shard), key=lambda r: r["id"]) == serial
    assert results("--jobs", 2) == serial


@pytest.mark.parametrize(("count", "timeout", "starts"), [(1, None, False), (2, None, True), (1, 60, True)])
def test_a_lone_layout_with_no_time_limit_starts_no_worker(count, timeout, starts, monkeypatch):
    started, start = [], workers._Worker.start
    monkeypatch.setattr(workers._Worker, "start", lambda: started.append(True) or start())
    assert words(" ".join("ab"[:count]), jobs=2, timeout_seconds=timeout) == list("ab"[:count])
    assert bool(started) == starts


def test_progress_rises_to_one():
    shares = []
    api.prove_files(write("a.yaml", logic(solution(), solution())), on_progress=shares.append)
    assert shares == [0.5, 1.0]


@dataclass(frozen=True)
class ByteJob:
    byte: int

    def run(self):
        if self.byte == 0xFF:
            raise Unsupported("not modelled")
        return Outcome.of(
            Report((Result("bounds", None, "is 0", Status.REFUTED if self.byte else Status.PROVED),))
        )


@dataclass(frozen=True)
class ByteReader:
    def entries(self, data, file):
        return (Entry(f"{file}#k{n}", 1, {"origin": "kernel"}, ByteJob(byte)) for n, byte in enumerate(data))


def test_a_binary_file_of_many_entries_gives_a_verdict_for_each():
    Path("k.co").write_bytes(b"\0\x80\xff")
    verdicts = list(judge_sources([file_source(Path("k.co"), ByteReader())], RunOptions()))
    assert [(each.id, each.origin, each.status) for each in verdicts] == [
        (f"k.co#k{n}", "kernel", status) for n, status in enumerate(("proved", "refuted", "unsupported"))
    ]
    assert verdicts[1].report == ByteJob(0x80).run().report
