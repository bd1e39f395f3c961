"""pydantic-ai on the same weights, through llama.cpp's own tool calling. It runs in an environment of its own."""

import os
from pathlib import Path
from typing import Any

from benchmarks import endpoint, rows
from benchmarks.environments import PRODUCTS, SHARED, Product
from benchmarks.products import Outcome, Setup, builder, describe
from benchmarks.small_model import task_sets
from benchmarks.worker import Worker

TEMPLATE = SHARED / "bench" / "smollm3_tools.jinja"
MAX_CALLS = 8
MAX_OUTPUT_TOKENS = 300


def load_model(gguf: Path) -> Any:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Read when OpenMP loads.
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(gguf)
    params.chat_template, params.use_jinja = TEMPLATE.read_text(), True
    params.n_ctx, params.n_parallel, params.verbosity = 8192, 1, 1
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED  # As Planrail's engine.
    params.api_keys = [os.urandom(16).hex()]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(len(os.sched_getaffinity(0)), 8)
    return xllamacpp.Server(params)


def attempt(name: str, number: int, model: Any) -> tuple[rows.Row, rows.Row]:
    """The task's figures, and what was said and done."""
    completions: list[endpoint.Json] = []

    def complete(request: endpoint.Json) -> endpoint.Json:
        request = {key: request[key] for key in ("messages", "tools") if key in request}
        settings = {
            "temperature": 0,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        completion = model.handle_chat_completions(request | settings)
        if "choices" not in completion:
            raise endpoint.RefusedError(str(completion.get("error", completion)))
        completions.append(completion)
        return completion

    with endpoint.serve(complete) as base_url, Worker(PRODUCTS["pydantic-ai"]) as worker:
        figures = worker.call(_in_worker, name=name, number=number, base_url=base_url)
    transcript = figures.pop("transcript") | {"replies": [each["choices"][0]["message"] for each in completions]}
    tokens = sum(each["usage"]["completion_tokens"] for each in completions)
    return figures | {"model_calls": len(completions), "output_tokens": tokens}, transcript


async def _in_worker(product: Product, *, name: str, number: int, base_url: str) -> rows.Row:
    world = task_sets.new_world(name)
    # Planrail has arithmetic built in, so the peer gets a calculator.
    reads = list(dict.fromkeys([*world.read_tools, task_sets.load("errands").calculate]))
    run = await builder(product.adapter)(Setup(base_url, reads, world.write_tools, tuned=True, max_calls=MAX_CALLS))
    outcome, error = Outcome(""), None
    try:
        outcome = await run(task_sets.load(name).TASKS[number].request, f"task-{number}")
    except Exception as raised:
        error = describe(raised)
    figures = task_sets.score(
        name, number, world, outcome.answer, asked=outcome.asked, gave_up=bool(error), warned=bool(error)
    )
    return figures | {"transcript": {"answer": outcome.answer, "writes": world.writes, "error": error}}
