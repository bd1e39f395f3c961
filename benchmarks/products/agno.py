"""agno's `Agent`."""

from typing import Any

from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run.base import RunStatus

from benchmarks.products import KEY, MODEL, TIMEOUT, Outcome, Runner, Setup


async def build(setup: Setup) -> Runner:
    options: dict[str, Any] = {}
    if setup.tuned:
        options["tool_call_limit"] = setup.max_calls
    if setup.large_results:
        options["offload_tool_results"] = True
    if setup.store:
        from agno.db.sqlite import SqliteDb

        options |= {"db": SqliteDb(db_file=setup.store), "checkpoint": "tool-batch"}
    model = OpenAILike(id=MODEL, base_url=setup.base_url, api_key=KEY, timeout=TIMEOUT)
    agent = Agent(model=model, tools=setup.tools, telemetry=False, **options)

    async def run(request: str | None, run_id: str) -> Outcome:
        if request:
            result = await agent.arun(request, run_id=run_id, session_id=run_id)
        else:
            result = await agent.acontinue_run(run_id=run_id, session_id=run_id)
        if result.status == RunStatus.error:
            raise RuntimeError(result.content)  # agno puts the exception's text where the answer goes.
        return Outcome(str(result.content))

    return run
