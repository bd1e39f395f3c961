"""A run's model calls in full, for `planrail show --requests`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from rich.text import Text

from planrail._json import dumps, to_data
from planrail._phrases import Phrases
from planrail.cli.display.screen import text
from planrail.cli.display.widgets import signature
from planrail.events import ModelFailed, ModelReplied
from planrail.journal.requests import RequestReader
from planrail.messages import Message, ModelRequest


def model_calls(reader: RequestReader, task: str) -> Iterator[Text]:
    """Nothing is cut, but what a call repeats from the one before it in its scope is printed only there."""
    say = Phrases.for_task(task)
    previous: dict[str, tuple[int, ModelRequest]] = {}
    for number, call in enumerate(reader.calls, 1):
        yield text(say("title_model_call", number=number), "bold") + text(f" · {_facts(call, say)}", "dim")
        if request := reader.read(call):
            scope = call.key.rpartition("/")[0]
            yield from _request(request, *previous.get(scope, (0, ModelRequest(messages=()))), say)
            previous[scope] = number, request
        else:
            yield text(say("request_not_kept"), "yellow")
        for failed in call.retries:
            yield text(f"{say('tried_again', error=failed.error)}\n{failed.text}".strip(), "yellow")
        if isinstance(call, ModelFailed):
            yield text(say("error", message=call.error) if call.error else say("stopped_in_call"), "red")
        else:
            yield from _message(call.reply.message, "reply")
        yield Text()


def _facts(call: ModelReplied | ModelFailed, say: Phrases) -> str:
    facts = [call.purpose, call.key, call.model if isinstance(call, ModelFailed) else call.reply.model]
    if isinstance(call, ModelReplied) and (reply := call.reply).input_tokens is not None:
        facts.append(say("tokens", input=f"{reply.input_tokens:,}", output=f"{reply.output_tokens or 0:,}"))
        facts.append(say("tokens_cached", count=f"{reply.cached_tokens:,}") if reply.cached_tokens else "")
    return " · ".join(filter(None, [*facts, say("seconds", seconds=f"{call.seconds:.1f}")]))


def _request(request: ModelRequest, number: int, before: ModelRequest, say: Phrases) -> Iterator[Text]:
    if request.tools and request.tools == before.tools:
        yield text(say("same_tools", number=number), "dim")
    else:
        for spec in request.tools:
            yield text(f"[tool] {spec.name}", "cyan") + text(f" {spec.description} {dumps(spec.parameters)}")
    settings = to_data(replace(request, messages=(), tools=(), purpose="act"), defaults=False)
    yield from (
        text(f"[{name}] ", "cyan") + text(dumps(value)) for name, value in settings.items() if name != "messages"
    )
    same = len(list(takewhile(bool, map(Message.__eq__, request.messages, before.messages))))
    if same:
        yield text(say("same_messages", count=same, number=number), "dim")
    for message in request.messages[same:]:
        yield from _message(message, f"result {message.call_id}" if message.role == "tool" else message.role)


def _message(message: Message, label: str) -> Iterator[Text]:
    yield text(f"[{label}]", "cyan")
    if message.reasoning:
        yield text(f"(reasoning) {message.reasoning}", "dim")
    if message.content:
        yield text(message.content)
    yield from (text(image.url, "dim") for image in message.images)
    yield from (text(f"{document.name} {document.url}", "dim") for document in message.documents)
    for call in message.calls:
        yield text(f"{signature(call.name, call.args, whole=True)} {call.problem or ''}") + text(call.id, "dim")
