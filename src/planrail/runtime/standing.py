"""Loaded skills and recalled memories, which a model must see even when the message that showed them has gone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from planrail.guards.evidence import Evidence
from planrail.journal.forgetting import evidence_key
from planrail.messages import Message
from planrail.runtime.context_window import estimate_tokens

_HEADING = "Saved notes about this user:"


def room_for_skills(window: int) -> int:
    return window // 3


class Standing:
    """A fold of the records of a run and of its session's earlier runs."""

    def __init__(self) -> None:
        self.skills: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        """By agent and name, the latest last. `None` is for one that a turn too old to be read had loaded."""
        self.memories: dict[str, str] = {}
        """The text of each, by its id."""
        self.vouched: dict[str, dict[str, str]] = {}
        """What the evidence has of each that has been shown."""
        self.memory_tokens = 0
        """How much of the conversation those take."""

    def learn_skill(self, loaded: dict[str, str], evidence: Evidence) -> None:
        own = self.skills[loaded["agent"]]
        if own.pop(loaded["name"], None) != loaded["text"]:
            evidence.add_skill(loaded["text"])
        own[loaded["name"]] = loaded["text"]

    def learn_briefing(self, told: dict[str, Any], evidence: Evidence) -> None:
        for name in told["skills"]:
            self.skills[told["agent"]].setdefault(name, None)
        news = {memory["id"] for memory in told["memories"]}
        self.memory_tokens += sum(estimate_tokens(line) for line in told["lines"] if line.split()[1] in news)
        for memory in told["memories"]:
            self.memories[memory["id"]] = memory["text"]
            self.vouched[memory["id"]] = memory["vouched"]
            evidence.add_memory(
                evidence_key(memory["id"]), memory["vouched"], datetime.fromisoformat(memory["saved_at"])
            )

    def skill_texts(self, agent: str, window: int) -> list[str]:
        """Those of the latest skills that fit, and a notice for each of the others."""
        texts = []
        room = room_for_skills(window)
        for name, text in reversed(self.skills.get(agent, {}).items()):
            room -= estimate_tokens(text or "")
            texts.append(text if text and room >= 0 else f"Load the skill {name} again before you follow it.")
        return texts[::-1]


def restore(messages: Sequence[Message], skills: Sequence[str], memories: Sequence[str]) -> Sequence[Message]:
    """The messages, with whatever they lack added to the system prompt. Until then their start stays as it was."""
    lost = [text for text in skills if not any(text in message.content for message in messages)]
    if note := memories_note(memories, messages):
        lost.append(note)
    if not lost:
        return messages
    return [replace(messages[0], content="\n\n".join([messages[0].content, *lost])), *messages[1:]]


def memories_note(memories: Sequence[str], messages: Sequence[Message]) -> str:
    """The lines of memories that these messages do not show yet, under their heading."""
    if not memories:
        return ""
    holders = (each.content for each in messages if each.role != "tool" and _HEADING in each.content)
    shown = {line for content in holders for line in content.split("\n")}
    news = [line for line in memories if line not in shown]
    return "\n".join([_HEADING, *news]) if news else ""
