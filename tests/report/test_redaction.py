"""What `--redact` masks of a machine's names and addresses, and what it leaves."""

import base64
import gzip
import re
from pathlib import Path

import pytest

import gpukit as library
from gpukit.report.redact import redacted_copy
from gpukit.report.redaction.redactor import Redactor
from gpukit.text import strip_ansi
from tests.helpers import EXAMPLES
from tests.standins.network import Network


def masked(text, host="Kestrel07.hpc.acme.org", **info):
    """Mask a log of a run on that host."""
    machine = {"host": host, "system": "Ubuntu 24.04", "gpus": [{"name": "NVIDIA H100 PCIe"}]}
    usual = {"notebook": "scan", "machine": machine, "user": "al", "root": "/p", "folder": None}
    return Redactor(usual | info, [], Path("/p/run"), [text]).mask_log(text)


def texts_of(run):
    return "".join(f"{f.name}\n{f.read_text()}" for f in run.path.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10.1.2.3, 10.1.2.30 and 10.1.2.3.", "address, address1 and address."),
        ("10.1.2.3.29500 > 10.1.2.3.4.5", "address.29500 > 10.1.2.3.4.5"),
        ("tcp://10.1.2.3:29500 in 10.1.2.0/24", "tcp://address:29500 in address1/24"),
        ("NET/Socket : Using [0]eth0:10.1.2.3<0>", "NET/Socket : Using [0]eth0:address<0>"),
        (r'"to\n10.1.2.3" rank_10.1.2.3.log', r'"to\naddress" rank_address.log'),
        ("10.1.2.3-10.1.2.9 10.1.2.[3-9]", "address-address1 host[…]"),
        ("[2001:db8::7]:443 2001:0DB8:0:0:0:0:0:7", "[address]:443 address"),
        ("fd12:3456::/64 ib0:fe80::1%ib0<0>", "address/64 ib0:address1%ib0<0>"),
        ("10.1.2.3 0000:0000:0000:0000:0000:ffff:0a01:0203", "address address"),
        ("::ffff:10.1.2.3 ::ffff:a01:203", "::ffff:address address"),
        (
            "10.1.2.3 GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:01:02:03",
            "address GID: address",
        ),
        ("localGid fe80::a2:1 remoteGidsfe80::a2:2", "localGid address remoteGidsaddress1"),
        ("ether A0:88:C2:E3:14:2A a0-88-c2-e3-14-2a enxa088c2e3142a", "ether mac mac enxmac"),
        ("Port GUID: 0xa088c20300e3142a, a088:c203:00e3:142a", "Port GUID: mac, mac"),
        ("ip-10-1-2-3 has 10.1.2.3", "ip-address has address"),
        ("10-1-2-3.default.pod ip-10-1-2-[3-9]", "address.default.pod host[…]"),
        ("cudnn 10.1.2.3 at 10.1.2.3:80", "cudnn 10.1.2.3 at address:80"),
        ("kestrel07 KESTREL07 KESTREL07.HPC.ACME.ORG", "host host host"),
        ("hpc.acme.org, al@ACME.org", "domain, user@domain1"),
        ("login2.hpc.acme.org is LOGIN2", "host1.domain is host1"),
        ("https://data.acme.org/data", "https://host1.domain1/data"),
        ("srun -w kestrel[01-08]", "srun -w host[…]"),
        ("\x1b[32mal@kestrel07\x1b[1;31m10.1.2.3", "\x1b[32muser@host\x1b[1;31maddress"),
        ("\x1b[01;31m\x1b[Kkestrel\x1b[m\x1b[K07", "\x1b[01;31m\x1b[Khost"),  # as grep marks it
        ("\x1b(B\x1b[mkestrel07 \x1b(B10.1.2.3", "\x1b(B\x1b[mhost \x1b(Baddress"),  # from tput
        (r"\u2018kestrel07\u2019 \u003c10.1.2.3\u003e", r"\u2018host\u2019 \u003caddress\u003e"),
        (r"\e[38:5:196mkestrel07 \033[?25lal", r"\e[38:5:196mhost \033[?25luser"),
        (r"\ngpu9.hpc.acme.org gpu9", r"\nhost1.domain host1"),
        ("a%20gpu9.hpc.acme.org gpu9", "a%20host1.domain host1"),
        ("http%253A%252F%252Fkestrel07%253A80", "http%253A%252F%252Fhost%253A80"),
        ("nccl.kestrel07.%h.%p.log", "nccl.host.%h.%p.log"),
        (r'"on\nkestrel07\tal\nkestrel[01-08]"', r'"on\nhost\tuser\nhost[…]"'),
        (r'"\u001b[32mkestrel07\u001b[0m"', r'"\u001b[32mhost\u001b[0m"'),
        (r'"\/home\/bo\/data"', r'"\/home\/user\/data"'),
        ("?p=%2Fhome%2Fbo%2Fdata al%40kestrel07", "?p=%2Fhome%2Fuser%2Fdata user%40host"),
        ("http%3A%2F%2F10.1.2.3%3A80", "http%3A%2F%2Faddress%3A80"),
        (
            "ASIC_SERIAL: 0x9F444A2FB30ADEB0 GPU-9f444a2fb30adeb0",
            "ASIC_SERIAL: masked-0 GPU-masked-0",
        ),
        ("NVRM: GPU Board Serial Number: 1650000000001", "NVRM: GPU Board Serial Number: masked-0"),
    ],
)
def test_what_tells_a_machine_is_masked(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "driver 580.95.05, VBIOS 96.00.74.00.01 96.10.74.10.1A 96.10.74.10.AB",
        "cuDNN 9.10.2.21, and later just 9.10.2.21",
        "nvidia-cublas-cu12==12.8.4.1 other>=1.2.3.4 v1.2.3.5 libcudnn.so.9.1.0.70",
        "nvidia-curand-cu12       10.3.9.90\ntensorrt 10.3.0.26",
        "Successfully installed opencv-python-4.10.0.84 some_wheel-1.2.3.4-py3-none-any.whl",
        'Firmware version: 28.39.10.2, FW_VERSION: 27.0.2.1, "SMC firmware version": "1.85.112.0"',
        "5.15.167.4-microsoft-standard-WSL2 MLNX_OFED_LINUX-23.10-1.1.9.0",
        "0000:1b:00.0 00000000:1B:00.0 10de:2330 12:30:45 2026-12-31T12:30:45+01:00",
        "a::b c10::Error std::bad_alloc dead::beef x[::2] x[1::2] test.py::add",
        "127.0.0.1:80 0.0.0.0 [::1]:80 :: 255.255.255.0 00:00:00:00:00:00",
        "26-12-31-12-30-45 layers 64-128-128-64 at 0x00007f3a9c2e1000",
        "Serial Number : N/A\nSerial Number : 0000000000000",
        "pytorch.org notacme.org kestrel070",
        "50% 99.9%ile %d%s a%20b%ff 100%%",
    ],
)
def test_versions_and_their_like_stay(text):
    assert masked(text) == text


def test_a_version_in_the_records_stays_wherever_it_shows():
    facts = {"software": {"anything": "9.10.2.21"}}
    assert masked("from 9.10.2.21 to 9.10.2.22", facts=facts) == "from 9.10.2.21 to address"


@pytest.mark.parametrize(
    ("host", "text", "expected"),
    [
        ("n7", "n7.lab.acme.ch n7.tar.gz nfs.acme.ch", "host.domain host.tar.gz host1.domain1"),
        ("n7.east", "n8.east, in EAST", "host1.domain, in domain"),
        ("n7.local", "n7.local /usr/local", "host /usr/local"),
        ("h100", "h100 has an NVIDIA H100", "host has an NVIDIA H100"),
        ("gpu", "gpu: GPU 0", "host: GPU 0"),
        ("10.1.2.3", "10.1.2.3:22 ip-10-1-2-3 10.1.2.33", "host:22 ip-host address"),
        ("ip-10-1-2-3.ec2.internal", "IP-10-1-2-3 ip-10-1-2-4.ec2.internal", "host host1.domain"),
    ],
)
def test_hosts_of_every_kind_of_name(host, text, expected):
    assert masked(text, host) == expected


def test_an_address_is_masked_in_the_name_of_a_folder():
    assert masked("runs/fd17-2-6/logs of fd17:2::6") == "runs/address/logs of address"


def test_the_systems_own_name_and_domains_are_known(node, measure, monkeypatch, tmp_path):
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    monkeypatch.setattr("socket.gethostname", lambda: "osprey")
    node.write("/etc/resolv.conf", "# made by a script\nsearch lab.acme.example .")
    node.write("/etc/hosts", "127.0.1.1 osprey.birds.test osprey\n10.0.0.9 mirror.pytorch.org")
    line = "n1 OSPREY nfs.lab.acme.example birds.test pytorch.org"
    run = measure(notebook="scan", command=["sh", "-c", f"echo {line}; false"], repeats=1)
    copy = redacted_copy(run, tmp_path / "copy")
    assert copy.trials[0].failure.tail == "host host1 host2.domain domain2 pytorch.org"
    assert not re.search("(?i)osprey|acme|birds", texts_of(copy))


@pytest.mark.parametrize("host", ["gpu-0", "h100", "nvidia", "ubuntu"])
def test_a_host_named_like_its_hardware_keeps_the_findings(
    node, measure, monkeypatch, tmp_path, host
):
    monkeypatch.setattr("socket.gethostname", lambda: host)
    run = measure(notebook="node_check", python=node.nvidia({}).python, expect={"model": "H100"})
    copy = redacted_copy(run, tmp_path / "copy")
    assert [each.message for each in copy.findings] == [each.message for each in run.findings]


@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_nothing_in_a_real_run_is_taken_for_an_address(example, tmp_path):
    copy = redacted_copy(library.load(example), tmp_path / "copy")
    assert not re.search(r"\b(address\d|mac\d?\b)|[\"=]address\"?[,}]", texts_of(copy))
    assert copy.info.facts.get("software") == library.load(example).info.facts.get("software")


@pytest.mark.parametrize(
    "hosts", ["n[1-6].acme.org", "172.20.1.[1-6]", "ops@ip-172-20-1-[1-6]", "fd17:2::[1-6]"]
)
def test_a_fabric_test_and_its_history_find_the_same(node, measure, monkeypatch, tmp_path, hosts):
    network = Network(monkeypatch)
    names = [re.sub(r"\[.*\]", str(number), hosts) for number in range(1, 7)]
    for name, last in zip(names, [1, 1, 3, 4, 5, 6], strict=True):
        network.nodes[name] = {"interface": {"ip": f"172.20.1.{last}", "subnet": "172.20.1.0/24"}}
    network.nodes[names[5]] = {"interface": {"ip": "fd17:2::6", "subnet": "fd17:2::/64"}}
    network.faults[names[5]] = "hang"
    fabric = measure(notebook="fabric", hosts=hosts, via="env H={host}")
    for run in (fabric, measure(notebook="history", runs="outputs")):
        copy = redacted_copy(run, tmp_path / run.info.notebook)
        outcomes = [sorted((f.check, f.status) for f in each.findings) for each in (run, copy)]
        assert outcomes[0] == outcomes[1] and copy.verdict == run.verdict == "fail"
        assert not re.search(r"172.20.1|fd17\W|acme|\bops\b", texts_of(copy))
    messages = " ".join(each.message for each in library.load(tmp_path / "fabric").findings)
    assert "not in the good nodes' subnet" in messages and "may be one machine" in messages


def test_axes_of_addresses_are_masked_and_those_of_versions_stay(node, measure, tmp_path):
    axes = {"server": ["10.1.2.3", "fd17:2::6"], "cudnn": ["9.10.2.21"]}
    metrics = {"throughput": {"regex": "rate {number}"}}
    command = ["echo", "{server}", "{cudnn}", "rate 5"]
    run = measure(notebook="scan", command=command, axes=axes, metrics=metrics, repeats=1)
    copy = redacted_copy(run, tmp_path / "copy")
    assert set(copy.results.server) == {"address", "address1"}
    assert set(copy.results.cudnn) == {"9.10.2.21"} and copy.verdict == run.verdict
    assert not re.search(r"10\.1\.2|fd17\W", texts_of(copy))


@pytest.mark.slow
def test_the_report_says_so_and_its_data_is_masked(node, measure, gpukit, open_report, tmp_path):
    axes = {"server": ["10.1.2.3", "10.1.2.4"]}
    metrics = {"throughput": {"regex": "rate {number}"}}
    run = measure(notebook="scan", command="echo {server} rate 5", axes=axes, metrics=metrics)
    assert (
        gpukit("report", run.path, "--redact", "--out", "r.html", "--charts", "svg").returncode == 0
    )
    page = open_report(tmp_path / "r.html")
    assert page.locator("main > *").first.inner_text().startswith("This report is redacted.")
    results = gzip.decompress(base64.b64decode(page.get_attribute("#results", "data-gzip")))
    charts = [file.read_text() for file in tmp_path.glob("r-charts/*.svg")]
    for text in (results.decode(), (tmp_path / "r.html").read_text(), "".join(charts)):
        assert "address1" in text and "10.1.2." not in text


def test_a_name_that_starts_like_an_escape_is_masked():
    assert masked(r"ACME\nick", user="nick") == r"ACME\user"


def test_the_code_with_which_tput_ends_a_colour_is_no_text():
    assert strip_ansi("rate \x1b[1m12\x1b(B\x1b[m.5") == "rate 12.5"
