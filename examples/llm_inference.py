"""An LLM's prefill and decode at three batch sizes. Then run `wattspan report --by batch`.

Needs `torch` and `transformers`. It downloads distilgpt2 (350 MB), unless you name another model.
"""

from __future__ import annotations

import argparse
import inspect
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import wattspan

PROMPT = "The most surprising thing about the energy that computers use is that"


@torch.inference_mode()
def serve(model: Any, prompts: torch.Tensor, most_tokens: int) -> torch.Tensor:
    """Continues a batch of prompts, always with the likeliest token."""
    batch = {"batch": len(prompts)}
    # A GPU works after the call that queued the work has returned, so wait for it.
    sync = prompts.is_cuda
    # Later releases of transformers have a new name for the cache of keys and values.
    cache = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    with wattspan.timer("request", metadata=batch, sync=sync) as request:
        with wattspan.timer("prefill", metadata=batch, sync=sync):
            output = model(prompts, use_cache=True)
            tokens = [output.logits[:, -1:].argmax(dim=-1)]
            wattspan.count(tokens=len(prompts), prompt_tokens=prompts.numel())
        finish = "length"
        while len(tokens) < most_tokens and finish == "length":
            with wattspan.timer("decode", metadata=batch, sync=sync):
                output = model(tokens[-1], use_cache=True, **{cache: output[cache]})
                tokens.append(output.logits.argmax(dim=-1))
                wattspan.count(tokens=len(prompts))
            if (tokens[-1] == model.config.eos_token_id).all():
                finish = "end"
        request.annotate(finish=finish)
    return torch.cat(tokens, dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name, or a folder")
    parser.add_argument("--requests", type=int, default=3, help="for each batch size")
    parser.add_argument("--tokens", type=int, default=16, help="the most to add to a prompt")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model)
    model.to(device).eval()
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids.to(device)
    # This warms the model up. No run is open yet, so nothing is recorded.
    print(PROMPT + tokenizer.decode(serve(model, prompt, options.tokens)[0]).rstrip())

    with wattspan.init("llm-inference", config=options, energy="estimate"):
        for _ in range(options.requests):
            for batch_size in (1, 4, 16):
                serve(model, prompt.repeat(batch_size, 1), options.tokens)


if __name__ == "__main__":
    main()
