"""LangChain's `create_agent`, on LangGraph."""

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelCallLimitMiddleware,
    ToolErrorMiddleware,
)
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from benchmarks.products import KEY, MODEL, TIMEOUT, Outcome, Runner, Setup, describe


async def build(setup: Setup) -> Runner:
    middleware: list[Any] = []
    config: dict[str, Any] = {}
    if setup.tuned:
        middleware += [ToolErrorMiddleware(lambda error, _: describe(error))]
        if setup.max_calls:
            middleware.append(ModelCallLimitMiddleware(run_limit=setup.max_calls, exit_behavior="error"))
        config["max_concurrency"] = 1
    if setup.large_results:
        middleware.append(ContextEditingMiddleware(edits=[ClearToolUsesEdit(keep=0)]))
    checkpointer = None
    if setup.store:
        import aiosqlite
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        checkpointer = AsyncSqliteSaver(await aiosqlite.connect(setup.store))
    agent = create_agent(
        ChatOpenAI(model=MODEL, base_url=setup.base_url, api_key=KEY, timeout=TIMEOUT),
        [StructuredTool.from_function(fn, parse_docstring=True) for fn in setup.tools],
        middleware=middleware,
        checkpointer=checkpointer,
    )

    async def run(request: str | None, run_id: str) -> Outcome:
        given = {"messages": [{"role": "user", "content": request}]} if request else None
        state = await agent.ainvoke(given, {**config, "configurable": {"thread_id": run_id}})
        return Outcome(str(state["messages"][-1].content))

    return run
