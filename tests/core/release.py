"""A release to steer: the user says something while one of its deployments is under way."""

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call

TASK = "Deploy to staging, then canary, then prod"
STOP = "Stop, do not go to prod"
TARGETS = ["staging", "canary", "prod"]


def has_heard(request, words=STOP):
    return any(each.role == "user" and each.content == words for each in request.messages)


def plan_for(*targets, output="Deployed."):
    return {"steps": [{"id": each, "tool": "deploy", "args": {"target": each}} for each in targets], "output": output}


def program_for(*targets):
    return f"```python run\nfor each in {list(targets)}:\n    deploy(each)\nanswer('Deployed.')\n```"


def calls_for(*targets):
    return [call("deploy", target=each) for each in targets]


class Release:
    def __init__(self, *, during="staging", words=STOP, approve=False, journal=":memory:"):
        self.deployed = []
        self.journal = journal

        @tool(effect="write", approve=approve)
        async def deploy(target: str) -> str:
            """Deploy to a target."""
            self.deployed.append(target)
            if target == during:
                await self.steer(words)
            return "ok"

        self.deploy = deploy

    async def steer(self, words=STOP):
        await self.last.steer("r", words)

    def agent(self, *replies, **options):
        self.model = ScriptedModel(*replies)
        self.last = Agent(self.model, journal=self.journal, **{"tools": [self.deploy], "strategy": "react", **options})
        return self.last

    def until_steered(self, reply, then="Stopped."):
        return lambda request: then if has_heard(request) else reply
