"""The example of an LLM's prefill and decode, on a tiny model that needs no download."""

import sys

import pytest

from programs import ROOT, checked, cli_json

pytestmark = pytest.mark.extended

SCRIPT = """
import runpy, sys
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

words = Tokenizer(models.WordLevel({"?": 0, "the": 1}, unk_token="?"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("model")
# Its token for the end of a text is outside its vocabulary, so no request ends early.
GPT2LMHeadModel(GPT2Config(vocab_size=2, n_embd=8, n_layer=1, n_head=1)).save_pretrained("model")
sys.argv = [sys.argv[1], "--model", "model", "--requests", "2", "--tokens", "5"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_it_counts_each_batch_sizes_tokens(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    example = ROOT / "examples" / "llm_inference.py"
    assert "wattspan:" not in checked([sys.executable, "-c", SCRIPT, example], cwd=tmp_path).stderr
    report = cli_json("report", "--by", "batch")
    found = {(g["name"], g["value"]): (g["calls"], g["work"]["tokens"]) for g in report["groups"]}
    assert found == {
        (name, batch): (calls, tokens * batch)
        for name, calls, tokens in [("request", 2, 10), ("prefill", 2, 2), ("decode", 8, 8)]
        for batch in (1, 4, 16)
    }
    assert report["work"]["prompt_tokens"]["total"] == 2 * 12 * 21
    (group,) = cli_json("report", "--by", "finish")["groups"]
    assert (group["value"], group["calls"]) == ("length", 6)
