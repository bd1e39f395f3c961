"""`LocalModel`: the embedded engine as a chat model."""

from dataclasses import replace
from typing import TYPE_CHECKING

from planrail._json import dumps
from planrail._threads import in_thread
from planrail.errors import ModelError
from planrail.messages import Message, ModelReply, ModelRequest, OnDelta, Thinking
from planrail.models.address import find_address
from planrail.models.history import as_prompt
from planrail.models.local.calling import answer_only, with_example, without_thought
from planrail.models.local.grammars import call_grammar, schema_grammar
from planrail.models.local.sampling import with_sampling, without_loops
from planrail.models.providers import PROVIDERS
from planrail.models.remote import RemoteModel

if TYPE_CHECKING:
    from planrail.models.local.engine import Engine

CONTEXT_TOKENS = 8192
MAX_TOKENS = 1024
_PREFIX_WORTH_SAVING = 600
"""In characters. A shorter prefix is read about as fast as it is loaded."""


class LocalModel:
    """A model that runs on this machine. It loads at the first call, once for the whole process.

    A request may say where its unchanging beginning ends, with `extra={"ends_prefix": True}` on a user message.
    The model's state at that point, or else after the system message, is kept on disk for later processes.
    """

    takes_grammar = True

    def __init__(
        self,
        source: str | None = None,
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        context_tokens: int | None = None,
        thinking: Thinking | None = None,
    ) -> None:
        self.name = f"local:{source}" if source else "local"
        self.context_tokens = context_tokens or CONTEXT_TOKENS
        self._source = source
        self._temperature = temperature
        self._max_tokens = max_tokens or MAX_TOKENS
        self._thinking = thinking or Thinking(enabled=False)
        self._clients: dict[Engine, RemoteModel] = {}

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        if any(message.images for message in request.messages):
            raise ModelError(f"{self.name} cannot see images. Use a hosted model, or read the image with a tool.")
        prompted = self._prompted(request)
        prefix = _fixed_prefix(prompted)
        engine, failure = await in_thread(lambda: self._ready(prefix), "local")
        if failure:
            raise failure
        if prompted.grammar:
            prompted = replace(prompted, grammar=engine.with_ending(prompted.grammar))
        thinks_aloud = bool(request.tools) and not request.force_tool
        if thinks_aloud and on_delta:
            on_delta = answer_only(on_delta)
        try:
            reply = await without_loops(self._client(engine), prompted, on_delta)
        except ModelError as error:
            if engine.alive:
                raise
            raise ModelError(
                f"{self.name} stopped ({engine.last_words()}). Free some memory; the next call restarts it."
            ) from error
        # Calls and JSON are validated later, so only a caller's own grammar has to hold.
        if (problem := engine.grammar_error()) and request.grammar:
            raise ModelError(
                f"{self.name} cannot decode under this grammar: {problem}. Simplify it, or the tools' types."
            )
        if thinks_aloud:
            reply = without_thought(reply)
        return replace(reply, model=self.name, response_model=engine.weights.name, cost=0.0)

    def _prompted(self, request: ModelRequest) -> ModelRequest:
        """The request with a grammar that enforces its tools or its schema."""
        grammar = request.grammar
        if request.tools:
            grammar = call_grammar(request.tools, request.force_tool)
            request = request if request.force_tool else with_example(request)
        elif request.schema and not grammar:
            grammar = schema_grammar(request.schema)
            if not any("JSON" in message.content for message in request.messages):
                shape = Message("user", f"Reply with JSON of this schema: {dumps(request.schema)}")
                request = replace(request, messages=[*request.messages, shape])
        # A grammar holds from the first token, which leaves no room to think.
        thinking = Thinking(enabled=False) if grammar else request.thinking or self._thinking
        request = replace(
            request,
            schema=None,
            grammar=grammar,
            temperature=self._temperature if request.temperature is None else request.temperature,
            max_tokens=min(request.max_tokens or self._max_tokens, self._max_tokens),
            thinking=thinking,
        )
        return with_sampling(request)

    def _ready(self, prefix: list[Message]) -> "Engine":
        from planrail.models.local.engine import engine_for

        engine = engine_for(self._source, self.context_tokens)
        if sum(len(message.content) for message in prefix) >= _PREFIX_WORTH_SAVING:
            engine.prepare([{"role": message.role, "content": message.content} for message in prefix])
        return engine

    def _client(self, engine: "Engine") -> RemoteModel:
        if engine not in self._clients:
            provider = PROVIDERS["compatible"]
            self._clients[engine] = RemoteModel(
                "compatible:local",
                find_address(provider, f"{engine.url}/v1", engine.headers),
                replace(provider.quirks, native_tools=False, takes_grammar=True),
                api_key=engine.key,
                timeout=3600,  # A full context takes many minutes to read on a small machine.
                retries=0,
            )
        return self._clients[engine]


def _fixed_prefix(request: ModelRequest) -> list[Message]:
    """The opening messages that later requests share, ending in a user's turn as chat templates require."""
    for count, message in enumerate(request.messages, 1):
        if message.extra.get("ends_prefix"):
            return list(as_prompt(replace(request, messages=request.messages[:count])).messages)
    first = as_prompt(request).messages[0]
    return [first, Message("user", ".")] if first.role == "system" else []
