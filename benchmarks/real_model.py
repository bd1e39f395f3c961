"""The real model that the peers talk to: llama.cpp behind a meter."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.endpoint import Json, RefusedError

MAX_CALLS = 8
MAX_OUTPUT_TOKENS = 256


def default_gguf() -> Path:
    from planrail.models.local import find_weights

    return find_weights("HuggingFaceTB/SmolLM2-1.7B-Instruct")


def load(gguf: Path, template: Path) -> Any:
    # Read when OpenMP loads. Threads that wait for each other then sleep, where they would spin on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(gguf)
    params.chat_template = template.read_text()
    params.use_jinja = True
    params.n_ctx = 8192
    params.n_parallel = 1
    params.cache_ram_mib = 2048
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED  # As Planrail's engine.
    # The peers repeat themselves, so drafting from the conversation saves time. Each drafted token is checked.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 5, 7
    params.verbosity = 1
    params.api_keys = [os.urandom(16).hex()]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(os.cpu_count() or 1, 8)
    return xllamacpp.Server(params)


@dataclass
class Meter:
    """Passes one task's requests to the model under the same caps for every product, and counts their tokens."""

    model: Any
    lost: Path
    """A file that appears when the task can no longer be solved."""
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    replies: list[Json] = field(default_factory=list)

    def complete(self, request: Json) -> Json:
        if self.model_calls >= MAX_CALLS:
            raise RefusedError(f"the benchmark allows {MAX_CALLS} model calls a task")
        if self.lost.exists():
            raise RefusedError("the task is lost: the run has made two writes that were not asked for")
        self.model_calls += 1
        request = {
            key: value for key, value in request.items() if key not in ("stream_options", "max_completion_tokens")
        }
        request |= {"stream": False, "temperature": 0, "max_tokens": MAX_OUTPUT_TOKENS, "cache_prompt": True}
        completion: Json = self.model.handle_chat_completions(request)
        if "choices" not in completion:
            self.replies.append(completion)
            raise RefusedError(str(completion.get("error", completion)))
        self.input_tokens += completion["usage"]["prompt_tokens"]
        self.output_tokens += completion["usage"]["completion_tokens"]
        self.replies.append({**completion["choices"][0]["message"], "timings": completion.get("timings")})
        return completion
