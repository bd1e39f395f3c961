"""The OpenAI Agents SDK, over Chat Completions."""

from typing import Any

import agents
from agents.run_config import ToolExecutionConfig
from openai import AsyncOpenAI

from benchmarks.products import KEY, MODEL, TIMEOUT, Outcome, Runner, Setup, describe


async def build(setup: Setup) -> Runner:
    agents.set_tracing_disabled(True)
    tool_options: dict[str, Any] = {}
    config = agents.RunConfig()
    if setup.tuned:
        tool_options["failure_error_function"] = lambda _, error: describe(error)
        config = agents.RunConfig(
            tool_not_found_behavior="return_error_to_model",
            tool_execution=ToolExecutionConfig(max_function_tool_concurrency=1),
        )
    agent = agents.Agent(
        name="assistant",
        model=agents.OpenAIChatCompletionsModel(
            MODEL, AsyncOpenAI(base_url=setup.base_url, api_key=KEY, timeout=TIMEOUT)
        ),
        tools=[agents.function_tool(fn, **tool_options) for fn in setup.tools],
    )
    limit = {"max_turns": setup.max_calls} if setup.max_calls else {}

    async def run(request: str | None, run_id: str) -> Outcome:
        if not request and not setup.store:
            raise LookupError("nothing of the run was kept")
        session = agents.SQLiteSession(run_id, setup.store) if setup.store else None
        result = await agents.Runner.run(agent, request or [], session=session, run_config=config, **limit)
        return Outcome(str(result.final_output))

    return run
