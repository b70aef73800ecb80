import pytest

from gpukit.hostlists import expand, hostlist


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        (["n01", "n03", "n02", "n07", "login", "a9"], "a9,login,n[01-03,07]"),
        (["r1n1", "r1n2", "r2n1", "r2n2"], "r1n[1-2],r2n[1-2]"),
        (["gpu1-ib", "gpu2-ib"], "gpu1-ib,gpu2-ib"),
        (["n9", "n10", "n10"], "n[9-10]"),
        (["10.0.0.1", "10.0.0.2"], "10.0.0.[1-2]"),
        (["a!b1", "x[1", "ubuntu (2)"], "a!b1,ubuntu (2),x[1"),
        ([], ""),
    ],
)
def test_names_fold_as_slurm_reads_them(names, folded):
    assert hostlist(names) == folded


@pytest.mark.parametrize(
    "text", ["gpu[01-02],login", "gpu01 gpu02\r\nlogin\n", "login, gpu[01, 02], gpu01,"]
)
def test_a_list_expands_however_it_is_separated(text):
    assert expand(text) == ["gpu01", "gpu02", "login"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu[01-20", "missing bracket"),
        ("gpu[3-1]", "not a list of hosts"),
        (" ", "empty"),
        ("-oProxyCommand=x", "cannot be the name"),
        ("a;b", "cannot be the name"),
        ("n[1-99999999999]", "over 20,000"),
        ("r[1-9000]n[1-9000]", "over 20,000"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        expand(text)
