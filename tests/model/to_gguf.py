"""Downloads a SmolLM2 model and writes it for llama.cpp. Usage: to_gguf.py REPOSITORY FILE

llama.cpp's own converter needs PyTorch, and is not in its conda package.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import deserialize

folder = Path(snapshot_download(sys.argv[1], allow_patterns=["*.json", "model.safetensors"]))
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text())
layers, heads = config["num_hidden_layers"], config["num_attention_heads"]

out = gguf.GGUFWriter(sys.argv[2], "llama")
out.add_block_count(layers)
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads)
out.add_head_count_kv(config["num_key_value_heads"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(vocabulary)
out.add_token_types(
    [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocabulary]
)
out.add_add_bos_token(False)
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out, quiet=True)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
rotated = {"q_proj": heads, "k_proj": config["num_key_value_heads"]}
for name, tensor in deserialize((folder / "model.safetensors").read_bytes()):
    # bfloat16 is the upper half of a float32.
    halves = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
    weights = (halves << 16).view(np.float32).reshape(tensor["shape"])
    if count := rotated.get(name.split(".")[-2]):
        # llama.cpp keeps the two values of each rotary pair side by side.
        pairs = weights.reshape(count, 2, -1, weights.shape[1])
        weights = pairs.swapaxes(1, 2).reshape(weights.shape)
    stored = weights.astype(np.float16) if weights.ndim == 2 else weights
    out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
