"""Safetensors to GGUF, for Llama-style models whose publisher ships no GGUF file."""

import json
from pathlib import Path
from typing import Any

from planrail._extras import require_extra
from planrail._json import digest
from planrail._text import read_text
from planrail.errors import ModelError, UsageError

_FORMAT = 1
"""Part of a converted file's name. Raise it when the same weights would convert differently."""
_SMALL_BYTES = 2_000_000_000
"""Below this size four bits a weight ruin a model, and eight cost little."""
_ARCHITECTURES = ("llama", "smollm3")
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2", (_LLAMA_3_WORDS, "ByteLevel"): "llama-bpe"}
"""llama.cpp's name for each way of splitting text before it is tokenised."""


def convert(folder: Path, name: str, cache: Path) -> Path:
    """The converted file. It is built once, by one process, and appears whole or not at all."""
    config = read_config(folder, name)
    shards = sorted(folder.glob("model*.safetensors"))
    quant = "Q8_0" if sum(shard.stat().st_size for shard in shards) < _SMALL_BYTES else "Q4_0"
    sources = [*shards, *sorted(folder.glob("tokenizer*.json"))]
    identity = digest([_FORMAT, config, [(str(file.resolve()), file.stat().st_mtime_ns) for file in sources]])
    target = cache / f"{name}-{identity[:8]}-{quant}.gguf"
    if target.exists():
        return target
    partial = target.with_suffix(".partial")
    broken = require_extra("safetensors", "local").SafetensorError
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with require_extra("filelock", "local").FileLock(target.with_suffix(".lock")):
            try:
                if not target.exists():
                    _write(partial, folder, name, config, shards, quant)
                    partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(f"Cannot write the converted {name} to {cache}: {error}. Check the free space.") from error
    except (broken, KeyError) as error:
        raise UsageError(f"The files of {name} in {folder} are damaged ({error}). Download them again.") from error
    return target


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """The model's settings, or an error if they are not ones that convert."""
    config = _read_json(folder / "config.json")
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if (architecture := config.get("model_type")) not in _ARCHITECTURES:
        raise _unsupported(name, f"its architecture is {architecture!r}, and only 'llama' and 'smollm3' convert")
    if config.get("no_rope_layer_interval", 4) != 4:
        raise _unsupported(name, "llama.cpp expects every fourth layer, and no other, to have no rotary embeddings")
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise _unsupported(name, "it scales its rotary embeddings")
    if config.get("quantization_config"):
        raise _unsupported(name, "its weights are quantised already")
    return {"rope_theta": rope.get("rope_theta", 10_000), **config}


def _unsupported(name: str, reason: str) -> UsageError:
    return UsageError(f"Cannot convert {name}: {reason}. Use a GGUF build of it: local:OWNER/NAME-GGUF or a file.")


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(file, max_bytes=100_000_000)))
    except (json.JSONDecodeError, TypeError, RecursionError) as error:
        raise UsageError(f"{file} is not a JSON object ({error}). Download it again.") from error


def _write(file: Path, folder: Path, name: str, config: dict[str, Any], shards: list[Path], quant: str) -> None:
    gguf = require_extra("gguf", "local")
    writer = gguf.GGUFWriter(file, config["model_type"])
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_name(name)
    for add, value in {
        writer.add_vocab_size: config["vocab_size"],
        writer.add_context_length: config["max_position_embeddings"],
        writer.add_block_count: config["num_hidden_layers"],
        writer.add_embedding_length: config["hidden_size"],
        writer.add_feed_forward_length: config["intermediate_size"],
        writer.add_head_count: heads,
        writer.add_head_count_kv: config.get("num_key_value_heads", heads),
        writer.add_key_length: head_size,
        writer.add_value_length: head_size,
        writer.add_rope_dimension_count: head_size,
        writer.add_rope_freq_base: float(config["rope_theta"]),
        writer.add_layer_norm_rms_eps: config["rms_norm_eps"],
    }.items():
        add(value)
    _add_vocabulary(writer, folder, name, config["vocab_size"])
    _add_tensors(writer, shards, name, config["num_hidden_layers"], head_size, quant)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_vocabulary(writer: Any, folder: Path, name: str, size: int) -> None:
    token_type = require_extra("gguf", "local").TokenType
    tokenizer = _read_json(folder / "tokenizer.json")
    settings = _read_json(folder / "tokenizer_config.json")
    splitting = tokenizer.get("pre_tokenizer") or {}
    parts = splitting.get("pretokenizers", [splitting])
    splitter = _SPLITTERS.get(tuple(part.get("pattern", {}).get("Regex") or part.get("type") for part in parts))
    if not splitter or tokenizer["model"].get("type") != "BPE":
        raise _unsupported(name, "its tokenizer is not a plain byte-level BPE")
    entries = {number: (text, token_type.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", ()):
        entries[added["id"]] = (added["content"], token_type.CONTROL if added["special"] else token_type.USER_DEFINED)
    texts, types = zip(*(entries.get(n, (f"[PAD{n}]", token_type.UNUSED)) for n in range(size)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(bool(settings.get("add_bos_token")))
    for role, add in (("bos_token", writer.add_bos_token_id), ("eos_token", writer.add_eos_token_id)):
        token = settings.get(role)
        if (text := token["content"] if isinstance(token, dict) else token) in texts:
            add(texts.index(text))
    template_file = folder / "chat_template.jinja"
    if template := read_text(template_file) if template_file.exists() else settings.get("chat_template"):
        writer.add_chat_template(template)


def _add_tensors(writer: Any, shards: list[Path], name: str, layers: int, head_size: int, quant: str) -> None:
    gguf = require_extra("gguf", "local")
    safetensors = require_extra("safetensors", "local")
    require_extra("ml_dtypes", "local")  # Lets numpy hold bfloat16.
    progress = require_extra("huggingface_hub.utils", "local").tqdm
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for shard in shards:
        with safetensors.safe_open(shard, framework="numpy") as tensors:
            keys = [key for key in tensors.keys() if not key.endswith(".inv_freq")]  # noqa: SIM118 (not a dict)
            for key in progress(keys, desc=f"Converting {name}", unit="tensor", leave=False, disable=None):
                target = names.get_name(key, try_suffixes=(".weight", ".bias"))
                if target is None:
                    raise _unsupported(name, f"its tensor {key} is unknown")
                values = tensors.get_tensor(key).astype("float32")
                if ".attn_q." in target or ".attn_k." in target:
                    values = values[_rotary_order(len(values), head_size)]
                kind = gguf.GGMLQuantizationType[_precision(target, values.shape, quant)]
                writer.add_tensor(target, gguf.quants.quantize(values, kind), raw_dtype=kind)


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """llama.cpp rotates neighbouring rows of a head together, where transformers pairs each with one half a head on."""
    half = head_size // 2
    return [head + row + side for head in range(0, rows, head_size) for row in range(half) for side in (0, half)]


def _precision(tensor: str, shape: tuple[int, ...], quant: str) -> str:
    if len(shape) == 1 or shape[-1] % 32:  # Quantised blocks hold 32 values.
        return "F32"
    return quant if tensor.startswith("blk.") else "Q8_0"
