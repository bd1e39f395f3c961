"""An SDK server that asks questions. As a script it speaks stdio, and so the older protocol."""

import asyncio
from typing import Annotated, Literal

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field


class Wrapping(BaseModel):
    paper: Literal["kraft", "silk"]
    ribbons: int = Field(ge=0, description="How many.")


class Count(BaseModel):
    stems: int


def note(line):
    with open("notes.txt", "a") as notes:
        notes.write(line + "\n")


def new_server():
    server = MCPServer("florist", log_level="CRITICAL")

    def ask_wrapping():
        return Elicit("How should it be wrapped?", Wrapping)

    @server.tool()
    def wrap(wrapping: Annotated[Wrapping, Resolve(ask_wrapping)]) -> str:
        note("wrapped")
        return f"{wrapping.paper} with {wrapping.ribbons}"

    @server.tool()
    async def order(context: Context) -> str:
        note("reserved")
        reply = await context.elicit("How many?", Count)
        return f"{reply.data.stems} ordered" if reply.action == "accept" else reply.action

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def quote(context: Context, customer: str, asks: bool = True) -> str:
        await asyncio.sleep(0.1 if asks else 0.5)
        return f"{(await context.elicit(f'How many, {customer}?', Count)).data.stems} stems" if asks else "none"

    return server


if __name__ == "__main__":
    new_server().run()
