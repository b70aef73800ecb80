import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.masking import Secrets
from gpukit.runs import describe_plan
from gpukit.studies.parameters import read_params

TOKENS = [
    "ghp_" + "x1" * 18,
    "hf_" + "aB3" * 11,
    "AKIA" + "A1" * 8,
    "sk-proj-" + "x1-" * 14,
]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *((f"login {token} ok", token) for token in TOKENS),
        ("postgres://app:p4ss@db/x", "p4ss"),
        ("Authorization: Bearer abc.def-123456", "def-123"),
        ("-----BEGIN PRIVATE KEY-----\n" + "MIIE" * 9 + "\n-----END PRIVATE KEY-----", "MIIE"),
    ],
)
def test_a_token_of_an_unmistakable_shape_is_masked_in_any_log(text, secret):
    masked = Secrets().mask(text)
    assert secret not in masked and Secrets().mask(masked) == masked


@pytest.mark.parametrize(
    ("parameters", "secret"),
    [
        ({"env": {"WANDB_API_KEY": "0123abcd"}}, "0123abcd"),
        ({"env": {"HF_TOKEN_RO": "zz9zz9"}}, "zz9zz9"),
        ({"env": {"DB_PASS": "abc"}}, "abc"),
        ({"env": {"KAGGLE_KEY": "8f3a9c2e"}}, "8f3a9c2e"),
        ({"env": {"RABBITMQ_DEFAULT_PASS": "8f3a9c2e"}}, "8f3a9c2e"),
        ({"env": {"INSTANCE_TOKEN": "8f3a9c2e"}}, "8f3a9c2e"),
        ({"env": {"AUTH_HEADER": "Bearer 8f3a9c2e"}}, "8f3a9c2e"),
        ({"command": ["train", "--password=pa(ss)zzC3"]}, "pa(ss)zzC3"),
        ({"command": ["train", "--password", "abc"]}, "abc"),
        ({"command": ["train", "--wandb-key=4f9a0zzz1c"]}, "4f9a0zzz1c"),
        ({"command": ["sh", "-c", "train --hf-token q1w2e3 --steps 5"]}, "q1w2e3"),
        ({"command": ["sh", "-c", 'PASSWORD="two words" train']}, "two words"),
        ({"args": ["https://example.org/?a=1&access_token=9f8e7d6c&b=2"]}, "9f8e7d6c"),
        ({"files": {"a.json": '{"client_secret": "abc"}'}}, "abc"),
    ],
)
def test_a_secret_parameter_is_found_and_masked(parameters, secret):
    secrets = Secrets.find_in(parameters)
    assert secrets.own == (secret,) and secret not in str(secrets.mask(parameters))


def test_a_known_value_is_masked_wherever_a_log_has_it(monkeypatch):
    monkeypatch.setenv("CI_JOB_TOKEN", "inherited-8f3a9c")
    secrets = Secrets(("long-8f3a9c", "abc"))
    log = "long-8f3a9c, inherited-8f3a9c, --password abc, abcdef abc"
    assert secrets.mask(log) == "<secret-1>, <secret>, --password <secret-2>, abcdef abc"


@pytest.mark.parametrize(
    "text",
    [
        "sep_token='[SEP]' cls_token=<s> image_token=151655 forward_pass=3m20s15ms",
        "--max-token 131072 --model-key llama3B8a1x --eos-token <|end|> --tokenizer gpt2-medium",
        "sk-learn-baseline sk-learn-baseline-with-a-much-longer-name-v2",
        "hf_DistilBertForSequenceClassification hf_T5_large",
        "time per token: 12.5 ms, latency_per_token=0.0123",
        "cache_key=9f8e7d6c5b4a METRIC_KEY=throughput best_token=Paris",
        "TOKEN_FILE=/run/x HF_TOKEN=$HF_TOKEN USE_AUTH_TOKEN=true",
        "MODEL_KEY=llama3B8a1x DATASET_KEY=imagenet1k --instance-token sks",
        "Bearer authentication failed",
        r"api_key=(\S+)",
    ],
)
def test_what_is_no_secret_stays_in_a_log_and_in_a_command(text):
    assert Secrets().mask(text) == text
    assert Secrets.find_in({"command": text}).own == Secrets.find_in(text.split()).own == ()


def test_nothing_is_guessed_from_the_words_of_a_log():
    log = "password=unknown-8f3a9c api_key: 0123abcd99"
    assert Secrets(("other-8f3a9c",)).mask(log) == log


def test_masking_a_log_changes_no_other_byte(tmp_path):
    (log := tmp_path / "log").write_bytes(b"\xff\r\x1b[1m hunter22 \xe9\n")
    Secrets(("hunter22",)).mask_file(log)
    assert log.read_bytes() == b"\xff\r\x1b[1m <secret-1> \xe9\n"


def test_a_jobs_other_files_are_never_rewritten(measure):
    command = ["sh", "-c", f"echo $API_KEY {TOKENS[0]} | tee saved.json worker.log"]
    case = {"logs": "worker.log", "expect": {"file": "saved.json", "contains": "ghp_"}}
    run = measure(notebook="smoke", command=command, env={"API_KEY": "8f3a9c2e"}, cases={"a": case})
    folder = run.folder.workdir(run.trials[0].id, 0)
    assert run.verdict == "pass"
    assert (folder / "saved.json").read_text() == f"8f3a9c2e {TOKENS[0]}\n"
    assert (folder / "worker.log").read_text() == "<secret-2> <secret-1>\n"


def test_a_secret_with_an_apostrophe_is_masked_in_the_plan(measure):
    run = measure(notebook="scan", command=["true", "--password", "it's-Secr3t"], repeats=1)
    assert "Secr3t" not in run.folder.info.read_text() and "<secret-1>" in run.info.plan[-1]
    assert "Secr3t" not in "".join(
        describe_plan(
            read_params({"notebook": "scan", "command": ["true", "--password", "it's-Secr3t"]})
        )
    )


words = st.sampled_from(
    ["--password", "TOKEN", "api_key=", "://a:", "@", " ", "hunter22", "x", '"']
)
texts = st.lists(words | st.text(max_size=8), max_size=5).map("".join)


@given(
    st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)
)
def test_masked_parameters_can_be_put_back(parameters):
    secrets = Secrets.find_in(parameters)
    assert secrets.unmask(secrets.mask_own(parameters)) == parameters
