"""The real models, on the CPU."""

import subprocess
import sys

import pytest

from tests.helpers import figures

pytestmark = [pytest.mark.slow, pytest.mark.torch]
SMALL_GPT2 = ["--device", "cpu", "--width", "64", "--layers", "1", "--sequence", "32"]


def printed_by(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_gpt2_has_the_weights_and_the_work_that_nanogpt_counts():
    script = """if True:
        import torch
        from gpukit.workloads.gpt2 import Gpt2, Sizes
        model = Gpt2(Sizes(), torch.Generator())
        print(sum(weights.numel() for weights in model.parameters()))
        print(Sizes().parameters, Sizes().flops_per_token)"""
    assert printed_by(script) == ["124373760", "123587328", "854770176"]


def test_gpt2_trains_as_with_pytorchs_own_loss_and_adamw():
    script = """if True:
        import copy, torch
        from torch.nn.functional import cross_entropy
        from gpukit.workloads import gpt2
        sizes = gpt2.Sizes(width=64, layers=2, sequence=16, vocabulary=128)
        ours = gpt2.Training(sizes, "fp32", 4, torch.Generator().manual_seed(1))
        plain, batches = copy.deepcopy(ours.model), []
        ours.model.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
        losses = [float(ours.step()) for _ in range(5)]
        gpt2.OutputLoss.apply = lambda rows, words, right: cross_entropy(rows @ words.t(), right)
        adamw = torch.optim.AdamW(plain.parameters(), ours.learning_rate, (0.9, 0.95))
        for tokens, loss in zip(batches, losses):
            adamw.zero_grad()
            expected = plain(tokens)
            expected.backward()
            adamw.step()
            print(abs(loss - expected.item()))
        print(max((a - b).abs().max().item() for a, b in zip(ours.masters, plain.parameters())))"""
    errors = list(map(float, printed_by(script)))
    assert len(errors) == 6 and max(errors) < 2e-5


def test_two_ranks_train_gpt2_until_it_has_learnt(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (gpt2,) = figures("train", "gpt2:auto:2", "--ranks", "2", "--steps", "auto", *SMALL_GPT2)
    assert (gpt2["metric"], gpt2["unit"], gpt2["ranks"]) == ("gpt2_fp32", "tokens/s", 2)
    assert gpt2["loss"][0] == pytest.approx(10.8, abs=0.1)  # ln 50,304
    assert gpt2["loss"][1] <= 0.99 * gpt2["loss"][0] and 10 <= gpt2["steps"] <= 100


def test_a_nan_in_gpt2_shows_in_its_loss():
    (gpt2,) = figures("train", "gpt2:fp32:2", "--steps", "auto", "--inject-nan", *SMALL_GPT2)
    assert (gpt2["loss"], gpt2["steps"]) == (None, 10)


def test_a_fourth_channel_of_zeros_changes_nothing_in_resnet():
    script = """if True:
        import torch
        from gpukit.workloads.models import FirstConvolution, with_channels
        layer, images = FirstConvolution(torch.device("cpu")), torch.randn(2, 3, 32, 32)
        expected = torch.nn.Conv2d.forward(layer, images)
        print(torch.allclose(layer(with_channels(images, 4)), expected, atol=1e-5))"""
    assert printed_by(script) == ["True"]
