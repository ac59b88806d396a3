import codecs
import gzip
import json
import tracemalloc

import pytest
from result_samples import FORMAT_1, case, write_run

from xbackend_suites._results import ResultsError, is_worse, load, load_all, merge, reader

SAMPLE = FORMAT_1.read_bytes()
HEADER, FIRST_CASE, *_ = SAMPLE.splitlines(keepends=True)
A, B = "add/correctness/int8/a", "add/correctness/int8/b"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "theirs.jsonl").write_bytes(content)
        return load(tmp_path / "theirs.jsonl")

    return read


def edited(line, **fields):
    return json.dumps(json.loads(line) | fields).encode() + b"\n"


def test_format_1_always_opens():
    run = load(FORMAT_1)
    assert run.complete
    assert run.header["chip"] == "Sample® CPU"
    assert [line["status"] for line in run.cases.values()] == ["pass", "fail", "unsupported"]
    assert run.cases["qr/gradient/float32/tall"]["bound"] is None


SAVED_AS = {
    "BOM": codecs.BOM_UTF8 + SAMPLE,
    "CRLF": SAMPLE.replace(b"\n", b"\r\n"),
    "CR": SAMPLE.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + SAMPLE.replace(b"\n", b" \n\t\n\n"),
    "no last newline": SAMPLE.rstrip(),
    "UTF-16": SAMPLE.decode().encode("utf-16"),
    "gzip under a plain name": gzip.compress(codecs.BOM_UTF8 + SAMPLE, mtime=0),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_how_a_file_was_saved_changes_nothing(read, form):
    run, original = read(SAVED_AS[form]), load(FORMAT_1)
    assert (run.header, run.cases, run.complete) == (original.header, original.cases, True)


def test_a_file_cut_anywhere_loads_its_whole_lines(read):
    for size in range(len(HEADER), len(SAMPLE) - 1, 7):
        run = read(SAMPLE[:size])
        assert not run.complete
        assert len(run.cases) == min(3, SAMPLE[: size + 1].count(b"\n") - 1)


def test_a_cut_archive_loads_as_far_as_it_goes(read, tmp_path):
    whole = write_run(tmp_path / "long.jsonl", [case(f"{A}{n}") for n in range(2000)])
    archive = gzip.compress(whole.read_bytes())
    run = read(archive[: len(archive) // 2])
    assert not run.complete
    assert 500 < len(run.cases) < 1500


def test_a_file_that_lost_a_line_is_incomplete(read):
    assert not read(SAMPLE.replace(FIRST_CASE, b"")).complete


REFUSED = {
    "empty": (b"", "line 1: not a result file"),
    "prose": (b"\n\nDear all,\n", "line 3: not a result file"),
    "binary": (bytes(range(128, 256)), "line 1: not a result file"),
    "other JSON": (b'{"name": 1}\n', "line 1: not a result file"),
    "no header": (FIRST_CASE, "line 1: not a result file"),
    "newer": (b'{"type": "run", "format": 2}\n', "line 1: format 2 is newer"),
    "two runs": (SAMPLE + SAMPLE, "line 6: a second run"),
    "damaged": ((HEADER + b"{oops\n" + FIRST_CASE).replace(b"\n", b"\r\n"), "line 2: a damaged line"),
    "deep": (HEADER + b"[" * 200_000, "line 2: .* nested too deeply"),
    "long": (HEADER + b"x" * 2_000_000, "line 2: .* past the limit"),
    "list as type": (HEADER + b'{"type": []}\n', 'line 2: expected an object whose "type"'),
    "missing field": (HEADER + b'{"type": "case"}\n', 'line 2: "id" is missing'),
    "status": (HEADER + edited(FIRST_CASE, status="great"), 'line 2: "status" must be one of'),
    "huge error": (HEADER + edited(FIRST_CASE, error=10**400), 'line 2: "error" must be a number'),
    "shard": (edited(HEADER, shard=[3, 2]), 'line 1: "shard" must be'),
    "bad gzip": (b"\x1f\x8b" + SAMPLE, "damaged gzip"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_file_and_line(read, kind):
    content, message = REFUSED[kind]
    with pytest.raises(ResultsError, match=f"theirs.jsonl.*{message}"):
        read(content)


def test_every_field_has_its_type_checked(read):
    for before, line in ((b"", HEADER), (HEADER, FIRST_CASE)):
        for field in json.loads(line).keys() - {"type", "output", "adapter_output"}:
            with pytest.raises(ResultsError, match=f'"{field}" must be'):
                read(before + edited(line, **{field: [[]]}))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_counts_decompressed_bytes(read, monkeypatch, pack):
    monkeypatch.setattr(reader, "MAX_BYTES", 100_000)
    with pytest.raises(ResultsError, match=r"line \d+: past the limit of 0.1 MB"):
        read(pack(SAMPLE + b"\n" * 3_000_000))


BLOATED = {
    "an unknown field": lambda n: edited(FIRST_CASE, id=str(n), padding=[[]] * 50_000),
    "an output": lambda n: edited(FIRST_CASE, id=str(n), output=[[]] * 50_000),
    "a digest": lambda n: edited(FIRST_CASE, id=str(n), output={"bits": "a", "off": [0.5] * 40_000}),
    "a message": lambda n: edited(FIRST_CASE, id=str(n), message=f"{n}\N{SNAKE}" + "x" * 900_000),
    "blank lines": lambda n: b"\n" * 1_000_000 + edited(FIRST_CASE, id=str(n)),
}


@pytest.mark.parametrize("kind", BLOATED)
def test_memory_does_not_grow_with_what_a_file_is_padded_with(tmp_path, kind):
    path = tmp_path / "padded.jsonl.gz"
    path.write_bytes(gzip.compress(HEADER + b"".join(map(BLOATED[kind], range(12))), 1))
    tracemalloc.start()
    try:
        run = load(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(run.cases) == 12
    assert peak < 20e6


@pytest.mark.parametrize(("limit", "words"), [("MAX_CASES", "300 cases"), ("MAX_TEXT", "names and messages")])
def test_what_is_kept_has_limits(read, monkeypatch, limit, words):
    monkeypatch.setattr(reader, limit, 300)
    with pytest.raises(ResultsError, match=f"past the limit of .*{words}"):
        read(HEADER + b"".join(edited(FIRST_CASE, id=str(n)) for n in range(301)))


def test_a_folder_gives_each_result_file_once(tmp_path):
    path = write_run(tmp_path / "deep" / "a.jsonl", [case(A)])
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(SAMPLE))
    (tmp_path / "._a.jsonl").write_bytes(b"\x00\x05\x16\x07")
    (tmp_path / "README.md").write_text("Send yours in.")
    assert [run.path.name for run in load_all([tmp_path, path])] == ["b.jsonl.gz", "a.jsonl"]
    with pytest.raises(ResultsError, match="nowhere: no such file"):
        load_all([tmp_path / "nowhere"])


def test_the_order_of_statuses():
    assert is_worse("differs", "pass") and is_worse("fail", "unsupported") and is_worse("crash", "fail")
    assert not (is_worse("pass", "differs") or is_worse("fail", "error") or is_worse("error", "fail"))


def test_merged_shards_equal_one_run(tmp_path):
    lines = [case(A), case(B, "fail")]
    (whole,) = merge([load(write_run(tmp_path / "whole.jsonl", lines))])
    shards = [load(write_run(tmp_path / f"{k}.jsonl", [lines[-k]], shard=[k, 2])) for k in (1, 2)]
    (merged,) = merge(shards)
    assert merged.complete
    assert list(merged.cases.items()) == list(whole.cases.items())
    assert merge(shards[:1])[0].gaps == ["only 1 of 2 shards are present"]


def test_a_later_filtered_run_updates_only_its_cases(tmp_path):
    write_run(tmp_path / "z.jsonl", [case(A, "fail"), case(B, "fail")])
    write_run(tmp_path / "a.jsonl", [case(B)], selection={"case": [B]}, date="2026-01-01T23:00:00-05:00")
    (column,) = merge(load_all([tmp_path]))
    assert [line["status"] for line in column.cases.values()] == ["fail", "pass"]
    assert column.scope == "quick"


def test_releases_machines_and_seeds_get_separate_columns(tmp_path):
    variants = [
        {"version": "0.10"},
        {"version": "0.9"},
        {"version": "0.10.dev1"},
        {},
        {"chip": "B"},
        {"seed": 7},
    ]
    for number, fields in enumerate(variants):
        write_run(tmp_path / f"{number}.jsonl", [case(A)], **fields)
    assert [column.name.removeprefix("one-cpu ") for column in merge(load_all([tmp_path]))] == [
        *("0.9", "0.10.dev1", "0.10"),
        *("1.0 (B)", "1.0 (Chip A, seed 0)", "1.0 (Chip A, seed 7)"),
    ]
