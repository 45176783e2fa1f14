import pytest
import torch
from torch.nn import functional as F

from asr_server.models.tokens.layers.kernels import attention
from asr_server.system import machine


@pytest.mark.parametrize("has_amx", [False, True])
@pytest.mark.parametrize("spread", [1, 40], ids=["ordinary scores", "scores that overflow"])
def test_bfloat16_attention_agrees_with_float32_on_either_kind_of_cpu(monkeypatch, has_amx, spread):
    monkeypatch.setattr(machine, "cpu_has_amx", lambda: has_amx)
    seeded = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1, 4, 130, 64, generator=seeded).bfloat16()
    q = q * spread
    bias = torch.randint(0, 3, (1, 130), generator=seeded).float()
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), bias[:, None, None])
    torch.testing.assert_close(attention(q, k, v, bias).float(), expected, atol=0.03, rtol=0.03)
