"""From a Hugging Face checkpoint with the Llama layout to a GGUF file, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

from gofer.core.errors import ModelError

QUANTISATION = gguf.GGMLQuantizationType.Q8_0

# llama.cpp knows each way of splitting text into words by a name.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}


def check_layout(folder: Path, name: str) -> None:
    """Refuse what would convert to nonsense. It needs only the JSON files, not the weights."""
    config = _read(folder / "config.json")
    unusual = any(config.get(key) for key in ("rope_scaling", "attention_bias", "mlp_bias"))
    if config.get("model_type") != "llama" or unusual or not _splitter(folder):
        raise ModelError(
            f"{name} has no GGUF file, and gofer converts only models that are laid out like "
            f"SmolLM2. Name a GGUF build of it, such as local:{name}-GGUF."
        )


def convert(folder: Path, target: Path) -> None:
    config = _read(folder / "config.json")
    heads = config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads", heads)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_vocabulary(writer, folder, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    files = sorted(folder.glob("*.safetensors"))
    tensors = [item for file in files for item in SafetensorsLocal(file).tensors.items()]
    for source, tensor in tqdm(tensors, "Converting the model", unit="tensor"):
        if (name := names.get_name(source, try_suffixes=[".weight"])) is None:
            raise ModelError(f"gofer cannot convert a model with a tensor called {source}.")
        values = _values(tensor)
        if ".attn_q." in name or ".attn_k." in name:
            values = _interleaved(values, heads if ".attn_q." in name else kv_heads)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, QUANTISATION), raw_dtype=QUANTISATION)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _read(folder / "tokenizer.json")
    kinds = gguf.TokenType
    tokens = [(f"[PAD{index}]", kinds.UNUSED) for index in range(size)]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = text, kinds.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = kinds.CONTROL if added["special"] else kinds.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(folder))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(folder: Path) -> str:
    step = _read(folder / "tokenizer.json").get("pre_tokenizer") or {}
    return _SPLITTERS.get(tuple(s.get("type") for s in step.get("pretokenizers", [step])), "")


def _values(tensor: LocalTensor) -> NDArray[np.float32]:
    kind = gguf.GGMLQuantizationType[tensor.dtype]
    return gguf.dequantize(np.asarray(tensor.mmap_bytes()), kind).reshape(tensor.shape)


def _interleaved(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face rotates the two halves of a head; llama.cpp rotates neighbouring rows."""
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
