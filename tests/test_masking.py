import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.masking import Secrets


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("login ghp_" + "x1" * 18 + " ok", "x1x1"),
        ("AKIA" + "A1" * 8, "A1A1"),
        ("postgres://app:p4ss@db/x", "p4ss"),
        ("Authorization: Bearer abc.def-123456", "def-123"),
        ("WANDB_API_KEY=0123abcd python train.py", "0123abcd"),
        ('{"client_secret": "abc"}', "abc"),
        ("DB_PASSWORD=$tr0ngPass99 --password=Xy1&abcd99", "99"),
        ('PASSWORD="two words" postgres://u:p@ss9words@h', "words"),
        ("secretKey=zzz HF_TOKEN_RO=zzz --wandb-key 4f9a0zzz1c", "zzz"),
        ("train.py --hf-token q1w2e3 --steps 5", "q1w2e3"),
        ("https://example.org/?a=1&access_token=9f8e7d6c&b=2", "9f8e7d6c"),
        ("-----BEGIN PRIVATE KEY-----\n" + "MIIE" * 9 + "\n-----END PRIVATE KEY-----", "MIIE"),
    ],
)
def test_a_secret_is_masked(text, secret):
    masked = Secrets().mask(text)
    assert secret not in masked and Secrets().mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "time per token: 12.5 ms",
        "latency_per_token=0.0123 ms/token: 23",
        "--max-tokens 512 --tokenizer gpt2-medium --eos-token <|end|>",
        "SyntaxError: Unexpected token: identifier",
        "cache_key=9f8e7d6c5b4a checksum=9f8e7d6c5b4a",
        "METRIC_KEY=throughput MODEL_KEY=resnet50_fp16 output_token=Paris",
        "TOKEN_FILE=/run/x HF_TOKEN=$HF_TOKEN USE_AUTH_TOKEN=true",
        r"api_key=(\S+)",
        "task-0123456789012345678901234",
    ],
)
def test_what_is_no_secret_stays(text):
    assert Secrets().mask(text) == text


def test_scrubbing_changes_no_other_byte(tmp_path):
    (log := tmp_path / "log").write_bytes(b"\xff\r\x1b[1m password=abc \xe9\n")
    Secrets().mask_file(log)
    assert log.read_bytes() == b"\xff\r\x1b[1m password=<secret> \xe9\n"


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
