"""Metrics from files, whole documents and tables. The files in data/results are real output."""

import json
from pathlib import Path

import pytest

from gpukit import limits
from gpukit.errors import Refused
from gpukit.report import scan_frames
from gpukit.studies.parameters import read_params
from tests.helpers import said

RESULTS = Path(__file__).parents[1] / "data/results"
SLEEPS = {"m[sleep 0.01]": 0.0116463, "m[sleep 0.02]": 0.0217016}
PROMPT, GENERATION = "m[n_prompt=32, n_gen=0]", "m[n_prompt=0, n_gen=8]"


@pytest.fixture(params=["file", "stdout"])
def read(scan, request):
    """Read a metric `m` from a file or text, which a job copies or prints."""

    def read_from(source, **metric):
        if isinstance(source, str):
            Path("source").write_text(source)
            source = "source"
        command = ["cat", str(source)]
        if request.param == "file":
            command, metric["file"] = ["cp", str(source), "{workdir}/out"], "{workdir}/out"
        (trial,) = scan(command=command, metrics={"m": metric}).trials
        if trial.failure:
            return trial.failure.message
        return {each.metric: each.value for each in trial.measurements}

    return read_from


@pytest.mark.parametrize(
    ("file", "metric", "wanted"),
    [
        ("hyperfine.json", {"key": "results[0].mean"}, {"m": 0.0116463}),
        ("hyperfine.json", {"key": "results[?command=='sleep 0.02'].mean"}, {"m": 0.0217016}),
        ("hyperfine.json", {"key": "results[0].times", "take": "median"}, {"m": 0.011656959}),
        ("hyperfine.json", {"key": "mean", "rows": "results", "by": "command"}, SLEEPS),
        ("hyperfine.csv", {"key": "mean", "by": "command"}, SLEEPS),
        ("hyperfine.csv", {"key": "[?command=='sleep 0.01'].mean"}, {"m": 0.0116463}),
        (
            "pytest-benchmark.json",
            {"key": "stats.median", "rows": "benchmarks", "by": "name"},
            {"m[test_sort[1]]": 1.9847e-05, "m[test_sort[2]]": 3.8011e-05},
        ),
        (
            "llama-bench.json",
            {"key": "avg_ts", "by": ["n_prompt", "n_gen"]},
            {PROMPT: 128.470413, GENERATION: 38.086394},
        ),
        (
            "llama-bench.jsonl",
            {"key": "avg_ts", "by": ["n_prompt", "n_gen"]},
            {PROMPT: 125.806112, GENERATION: 38.511805},
        ),
        ("llama-bench.jsonl", {"key": "[?n_prompt > `0`].avg_ts"}, {"m": 125.806112}),
        ("llama-bench.csv", {"key": "[?n_gen == `8`].avg_ts"}, {"m": 38.136657}),
        ("llama-bench.md", {"key": "t/s", "by": "test"}, {"m[pp32]": 123.05, "m[tg8]": 37.44}),
    ],
)
def test_real_tools_are_read(read, file, metric, wanted):
    assert read(RESULTS / file, **metric) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["hyperfine.json", "hyperfine.csv"])
def test_a_file_that_was_saved_on_windows_reads_the_same(scan, name, encoding):
    Path("saved").write_text((RESULTS / name).read_text(), encoding, newline="\r\n")
    rows = {"rows": "results"} if name.endswith("json") else {}
    metrics = {"m": {"file": "out", "key": "mean", "by": "command", **rows}}
    results = scan(command="cp saved out", metrics=metrics).results
    assert results.set_index("metric").value.to_dict() == pytest.approx(SLEEPS, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ('[INFO] starting\n{\n "a": {\n  "b": 3\n }\n}\ndone\n', "a.b", 3),
        ('{"a": [{"b": 8},\n {"b": 9}]}', "a[0].b", 8),
        ('{"a.b": 1, "a": {"b": 2}}', "a.b", 1),
        ('{"time (s)": 4}', "time (s)", 4),
        ('{"a[0]": 5, "a": [6]}', "a[0]", 5),
        ("A title\n\nname;rate\nx;7.5\n", "rate", 7.5),
    ],
)
def test_a_key_is_found_amid_other_text_and_is_plain_before_it_is_a_query(read, text, key, value):
    assert read(text, key=key) == {"m": value}


@pytest.mark.parametrize(
    ("text", "metric", "words"),
    [
        ('{"results": [{"mean": 1}', {"key": "results[0].mean"}, "the JSON is cut short"),
        ('{\n "errors": 7,\n "rate": ', {"key": "errors", "default": 0}, "the JSON is cut short"),
        ('{\n "errors" : 7,\n "rate" : ', {"key": "errors", "default": 0}, "the JSON is cut short"),
        ('{\n "a": {"errors": 7},\n oops\n}', {"key": "a.errors", "default": 0}, "is damaged"),
        ('{"results": []}', {"key": "results[0].mean"}, "nothing has results[0].mean"),
        ("name,rate\na,1\na,2\n", {"key": "rate", "by": "name"}, "cannot be told apart"),
        ("name,rate\na,1\nb,\n", {"key": "rate", "by": "name"}, "m[b] is not a finite number"),
        ("name,rate\na,1\n", {"key": "rate", "by": "test"}, "no row has test"),
        ("name;rate\na;1,234\n", {"key": "rate", "by": "name"}, "has a decimal comma"),
    ],
)
def test_what_cannot_be_read_voids_the_trial_and_says_why(read, text, metric, words):
    assert words in read(text, **metric)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("name,time\na,1.2 ± 0.1 s\n", 1200),
        ("name,time\na,1.2 s ± 0.1 s\n", 1200),
        ("name,time\na,1.2 ± 3%\n", 1.2),
        ("name,time\nload,5\ntime,7\n", 7),
        ("n,time\n1,100\n-----\n2,200\nWarmed up, measuring\n-----\n4,400\n", 400),
        ("|n|time|\n|-|-|\n|1|100|\n|b|OOM|\n|-|-|\n|4|400|\n", 400),
        ("|test|time|\n|-|-|\n|a|100|\n\n|latency|99%|\n|-|-|\n|b|7|\n", 100),
        ("n,time\n1,100\ntime,n\n200,2\n", 200),
        ("| test | time |\n|--|--|\n| a \\| b | 100 |\n|--|--|\n", 100),
        ("| test | time |\n|--|--|\n| a | 100 |\n\n| test | memory |\n|--|--|\n| a | 7 |\n", 100),
    ],
)
def test_a_cell_keeps_its_unit_and_its_column(read, text, value):
    assert read(text, key="time", unit="ms", better="lower") == {"m": value}


def test_a_default_holds_beside_damaged_json_about_something_else(scan):
    metrics = {"errors": {"key": "errors", "default": 0}}
    (trial,) = scan(command=["printf", '{\n "config": oops\n}'], metrics=metrics).trials
    assert trial.measurement("errors").value == 0


def test_too_many_rows_are_refused(read):
    rows = "".join(f"row{number},1\n" for number in range(limits.ROWS + 1))
    assert "too many rows" in read(f"name,rate\n{rows}", key="rate", by="name")


@pytest.mark.parametrize("file", ["out.json", "{workdir}/out.json"])
def test_a_file_of_an_earlier_trial_is_never_read(scan, file):
    command = ["sh", "-c", f"""test {{repeat}} = 1 || echo '{{"n": 1{{repeat}}}}' >"{file}" """]
    run = scan(command=command, metrics={"n": {"file": file, "key": "n", "default": 0}}, repeats=3)
    assert [trial.status for trial in run.trials] == ["ok", "invalid", "ok"]
    assert "the job did not write" in run.trials[1].failure.message
    kept = [json.loads(each.read_text())["n"] for each in sorted(run.path.rglob("out.json"))]
    assert kept == run.results.value.dropna().tolist() == [10, 12]


def test_a_file_that_was_there_before_the_run_is_kept_and_not_read(scan):
    Path("out.txt").write_text("99 img/s")
    run = scan(command="true", metrics={"rate": {"file": "out.txt", "regex": "{number} img/s"}})
    assert run.verdict == "fail" and Path("out.txt.old1").read_text() == "99 img/s"


def test_concurrent_jobs_each_need_a_file_of_their_own(scan):
    def run(file):
        metrics = {"rate": {"file": file, "regex": "{number}"}}
        return scan(command=["sh", "-c", f"echo 1{{job}} >{file}"], metrics=metrics, jobs=2)

    assert run("out{job}").trials[0].measurement("rate").value == 21
    with pytest.raises(Refused, match="every job would write the file of rate"):
        run("out")


def test_rows_are_ranked_bounded_and_listed_each_by_itself(scan):
    command = ["printf", r"name,rate\na,{n}0\nb,%s\n", "{n}"]
    metrics = {"rate": {"key": "rate", "by": "name", "max": 25}}
    run = scan(command=command, metrics=metrics, axes={"n": [1, 2, 3]})
    assert "at n=3, rate[a] is 30.0, over the maximum of 25" in said(run, "bounds")
    assert run.summary.headline.startswith("Within the bounds, the rate[a] is best at n=2")
    assert scan_frames.rows_of(run)["rate"].value.tolist() == [10, 20, 30, 1, 2, 3]


def test_a_row_that_some_repeats_lack_warns(scan):
    command = ["sh", "-c", "echo name,rate; echo a,1; test {repeat} = 1 || echo b,2"]
    run = scan(command=command, metrics={"rate": {"key": "rate", "by": "name"}}, repeats=2)
    assert said(run, "rows").startswith("warn: Rows are missing from some repeats: rate[b] in 1")


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ({"key": "a[?n==8].b"}, "is not valid JMESPath: write a number as `512`"),
        ({"key": "a", "file": "r-*.json"}, "one file's name"),
        ({"key": "a", "max": "50ms"}, "give the metric `unit: ms`"),
        ({"key": "a", "rows": "b"}, "`rows` needs `by`"),
        ({"regex": "{number}", "by": "name"}, "`by` is for a `key`"),
        ({"key": "a", "file": "f", "stream": "stderr"}, "`file` or `stream`, not both"),
    ],
)
def test_a_metric_that_makes_no_sense_is_refused(metric, words):
    with pytest.raises(Refused, match=words):
        read_params({"notebook": "scan", "command": "true", "metrics": {"m": metric}})


@pytest.mark.parametrize("more", [{"file": "out"}, {"by": "name"}, {"margin": "5%"}])
def test_a_container_refuses_what_it_cannot_honour(more):
    container = {"image": "x", "command": "true", "metrics": {"m": {"key": "a", **more}}}
    with pytest.raises(Refused, match=f"`{next(iter(more))}`.* for .*comparisons"):
        read_params({"notebook": "node_check", "container": container})
