"""Build a model for llama.cpp that reads prompts as SmolLM2 does, and ends each answer at once.

It has SmolLM2's tokenizer and chat template, and one narrow layer of zeros in place of its weights.
Tests of what a server accepts and counts need no more, and a long prompt then takes milliseconds.

    python scripts/build_test_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH = 64


def fetch(name: str, folder: Path) -> dict:
    return json.loads(Path(hf_hub_download(SOURCE, name, local_dir=folder)).read_bytes())


def add_vocabulary(model: gguf.GGUFWriter, folder: Path) -> int:
    """Copy the tokenizer and the chat template, and return the number of tokens."""
    tokenizer, settings = fetch("tokenizer.json", folder), fetch("tokenizer_config.json", folder)
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    kinds = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    kinds |= {each["content"]: gguf.TokenType.CONTROL for each in tokenizer["added_tokens"]}
    model.add_tokenizer_model("gpt2")
    model.add_tokenizer_pre("smollm")
    model.add_token_list(tokens)
    model.add_token_types(list(kinds.values()))
    model.add_token_merges(tokenizer["model"]["merges"])
    model.add_bos_token_id(ids[settings["bos_token"]])
    model.add_eos_token_id(ids[settings["eos_token"]])
    model.add_add_bos_token(False)
    model.add_chat_template(settings["chat_template"])
    return len(tokens)


def add_weights(model: gguf.GGUFWriter, tokens: int) -> None:
    """Every token gets the same score, so greedy sampling takes the first: the end of the text."""
    model.add_context_length(131_072)
    model.add_block_count(1)
    model.add_head_count(1)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(WIDTH)
    model.add_layer_norm_rms_eps(1e-5)
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (tokens, WIDTH)}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        shapes[name] = (WIDTH,)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    for name, shape in shapes.items():
        model.add_tensor(f"{name}.weight", numpy.zeros(shape, numpy.float32))


def main(folder: Path) -> None:
    model = gguf.GGUFWriter(folder / "model.gguf", "llama")
    add_weights(model, add_vocabulary(model, folder))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
