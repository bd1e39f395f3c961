"""Loopback stand-ins that refuse what each vendor is documented or reported to refuse."""

import json
import re
from hashlib import sha256

from tests.endpoint import Call, Endpoint, Raw, chunk, completion, error

KEY = "sk-test-0123456789abcdef"


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def split(reply):
    parts = reply if isinstance(reply, list) else [reply]
    text = "".join(part if isinstance(part, str) else json.dumps(part) for part in parts if not isinstance(part, Call))
    return text, [part for part in parts if isinstance(part, Call)]


class Vendor(Endpoint):
    name = ""

    def __init__(self, *replies):
        self.refusals = []
        self.issued = {}
        super().__init__(*replies)

    def model(self, name=None, **options):
        return super().model(name or self.name, **{"api_key": KEY, **options})

    def respond(self, body):
        try:
            self.check(body)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return self.refuse(str(refusal))
        return super().respond(body)

    def refuse(self, message):
        return error(400, message, type="invalid_request_error")

    def check(self, body):
        require(self.paths[-1] == "/v1/chat/completions", "Unknown path")
        require(body.get("tools") != [], "tools must not be empty")
        require("tool_choice" not in body or "tools" in body, "tool_choice needs tools")
        for tool in body.get("tools", ()):
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["function"]["name"]), "Invalid name")
        waiting = []
        for position, message in enumerate(body["messages"]):
            require(message["role"] != "system" or position == 0, "System message must be at the beginning")
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must answer a call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "A call must be followed by its result")
            for call in message.get("tool_calls", ()):
                require(call["id"], "A call needs an id")
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "must be in JSON format")
                waiting.append(call["id"])
        require(not waiting, "A call must be followed by its result")
        require(any(message["role"] == "user" for message in body["messages"]), "A user message is needed")

    def calling_turns(self, body):
        return [message for message in body["messages"] if message.get("tool_calls")]

    def with_deltas(self, reply, body, deltas, whole):
        """A reply that starts with `deltas`, whose calls must come back beside `whole`."""
        raw = completion(reply, body)
        for event in raw.events[:-2]:
            for call in event["choices"][0]["delta"].get("tool_calls", ()):
                self.issued[call["id"]] = whole
        raw.events[1:1] = [chunk(**delta) for delta in deltas]
        return raw


class DeepSeek(Vendor):
    name = "deepseek:deepseek-v4"

    def check(self, body):
        super().check(body)
        require(
            body.get("response_format", {}).get("type") != "json_schema", "This response_format type is unavailable"
        )
        if body.get("thinking", {}).get("type") != "disabled":
            require("tool_choice" not in body, "Thinking mode does not support this tool_choice")
            for turn in self.calling_turns(body):
                expected = self.issued.get(turn["tool_calls"][0]["id"], "")
                require(
                    turn.get("reasoning_content") == expected, "The reasoning_content must be passed back to the API"
                )

    def render(self, reply, body):
        pieces = [""] if self.issued else ["Look it ", "up.\n"]
        return self.with_deltas(reply, body, [{"reasoning_content": text} for text in pieces], "".join(pieces))


class DashScope(Vendor):
    name = "qwen:qwen-plus"

    def check(self, body):
        super().check(body)
        model = body["model"]
        always = "thinking" in model
        thinks = body.get("enable_thinking", always or model.startswith("qwen3"))
        require(thinks or not always, "The value of the enable_thinking parameter is restricted to True.")
        require(
            not (thinks and "tool_choice" in body),
            "The tool_choice parameter does not support being set to required or object in thinking mode",
        )
        require(body.get("max_tokens", 1) <= 8192, "Range of max_tokens should be [1, 8192]")
        require(
            0 < body.get("thinking_budget", 1) <= 38912,
            "The thinking_budget parameter must be a positive integer and not greater than 38912",
        )
        require(
            all(tool["function"]["name"] != "search" for tool in body.get("tools", ())), "Tool names can't be search"
        )
        if "response_format" in body:
            require(not thinks, "Json mode response is not supported when enable_thinking is true")
            require("json" in json.dumps(body["messages"]).lower(), "'messages' must contain the word 'json'")
        for turn in self.calling_turns(body):
            require(turn.get("reasoning_content") == self.issued.get(turn["tool_calls"][0]["id"]), "Reasoning was lost")

    def render(self, reply, body):
        return self.with_deltas(reply, body, [{"reasoning_content": "先查"}, {"reasoning_content": "价格"}], "先查价格")


class Gemini(Vendor):
    name = "gemini:gemini-3-pro"

    def refuse(self, message):
        return Raw([{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], 400)

    def check(self, body):
        super().check(body)
        require(not ("reasoning_effort" in body and "extra_body" in body), "Use one form of thinking")
        require(body.get("reasoning_effort") != "none" or "2.5-flash" in body["model"], "Thinking can't be turned off")
        for tool in body.get("tools", ()):
            self.check_schema(tool["function"]["parameters"])
        # Only the calls since the user last spoke are checked.
        start = max(position for position, message in enumerate(body["messages"]) if message["role"] == "user")
        for turn in self.calling_turns({"messages": body["messages"][start:]}):
            first = turn["tool_calls"][0]
            expected = self.issued.get(first["function"]["arguments"], "skip_thought_signature_validator")
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(signature == expected, "Function call is missing a thought_signature")

    def check_schema(self, schema):
        require(not {"$ref", "$defs", "additionalProperties", "const", "oneOf"} & schema.keys(), "Unknown name")
        require(isinstance(schema.get("type", ""), str), "Proto field is not repeating")
        require(schema.get("type") != "array" or schema.get("items"), "items: missing field")
        for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]:
            if child:
                self.check_schema(child)

    def render(self, reply, body):
        text, calls = split(reply)
        if not calls:
            return completion(text, body)
        parts = [
            {"id": "", "function": {"name": c.name, "arguments": json.dumps(c.args, separators=(",", ":"))}}
            for c in calls
        ]
        signature = self.issued[parts[0]["function"]["arguments"]] = f"signed-{len(self.requests)}"
        parts[0]["extra_content"] = {"google": {"thought_signature": signature}}
        return Raw(events=[*(chunk(tool_calls=[part]) for part in parts), chunk("stop")])


class OpenRouter(Vendor):
    name = "openrouter:anthropic/claude-opus-5.5"

    def refuse(self, message):
        return error(400, "Provider returned error", metadata={"raw": json.dumps({"error": {"message": message}})})

    def check(self, body):
        super().check(body)
        require(not {"effort", "max_tokens"} <= body.get("reasoning", {}).keys(), "Only one of effort and max_tokens")
        for turn in self.calling_turns(body):
            require(turn.get("reasoning_details") == self.issued.get(turn["tool_calls"][0]["id"]), "Details were lost")

    def render(self, reply, body):
        text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
        secret = {"type": "reasoning.encrypted", "index": 1, "data": "opaque"}
        pieces = [text | {"text": "Look "}, text | {"text": "it up."}, text | {"signature": "sig"}, secret]
        deltas = [{"reasoning": piece.get("text"), "reasoning_details": [piece]} for piece in pieces]
        raw = self.with_deltas(reply, body, deltas, [text | {"text": "Look it up.", "signature": "sig"}, secret])
        raw.events.insert(0, b": OPENROUTER PROCESSING\n\n")
        return raw


class Ollama(Vendor):
    name = "ollama:qwen3"

    def check(self, body):
        super().check(body)
        require(not {"tool_choice", "max_completion_tokens"} & body.keys(), "Ignored field")


def named_events(events):
    return Raw(events=[f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events])


class OpenAI(Vendor):
    name = "openai:gpt-5.6-sol"

    def check(self, body):
        reasons = not body["model"].startswith("gpt-4")
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        require(reasons or not effort, "Unsupported parameter: 'reasoning_effort'")
        require(not (reasons and effort != "none" and "temperature" in body), "Unsupported parameter: 'temperature'")
        require(effort != "none" or not re.search("astra|6.1-sol|-pro", body["model"]), "'none' is not supported")
        require(effort != "low" or "-pro" not in body["model"], "'low' is not supported with this model")
        require(effort in (None, "high") or body["model"] != "gpt-5-pro", "Only 'high' is supported")
        if self.paths[-1] == "/v1/responses":
            return self.check_responses(body)
        require("max_tokens" not in body, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        require(
            not ("tools" in body and re.match("gpt-5.6|next", body["model"]) and effort != "none"),
            "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses.",
        )
        return super().check(body)

    def check_responses(self, body):
        require(all(tool["strict"] is False for tool in body.get("tools", ())), "Optional fields became mandatory")
        items = body["input"]
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        results = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
        require(calls == results, "No tool output found for function call")
        for position, item in enumerate(items):
            if item.get("type") == "reasoning":
                output = self.issued[item["id"]]
                require(
                    items[position : position + len(output)] == output, "Item of type 'reasoning' lost what followed it"
                )
            elif item.get("call_id") in self.issued and body["model"] == self.issued[item["call_id"]]:
                require("id" in item or item["type"] == "function_call_output", "The turn did not come back whole")

    def render(self, reply, body):
        if "input" not in body:
            return completion(reply, body)
        text, calls = split(reply)
        turn = len(self.requests)
        reasoning = {"type": "reasoning", "id": f"rs_{turn}", "summary": [{"type": "summary_text", "text": "Hmm."}]}
        if "reasoning.encrypted_content" in body.get("include", ()):
            reasoning["encrypted_content"] = f"opaque-{turn}"
        output = self.issued[reasoning["id"]] = [reasoning]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append(
                {"type": "message", "id": f"msg_{turn}", "role": "assistant", "phase": "commentary", "content": content}
            )
        for number, call in enumerate(calls):
            id, arguments = f"call_{turn}_{number}", json.dumps(call.args, separators=(",", ":"))
            output.append(
                {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": call.name, "arguments": arguments}
            )
            self.issued[id] = body["model"]
        usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}
        response = {"object": "response", "status": "completed", "error": None, "output": output, "usage": usage}
        if not body["stream"]:
            return Raw(response)
        return named_events(
            [
                {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
                {"type": "response.reasoning_summary_text.delta", "delta": "Hmm."},
                *({"type": "response.output_text.delta", "delta": letter} for letter in text),
                *(
                    {"type": "response.output_item.done", "output_index": i, "item": item}
                    for i, item in enumerate(output)
                ),
                {"type": "response.completed", "response": response},
            ]
        )


class Anthropic(Vendor):
    name = "anthropic:claude-opus-5-5"

    def refuse(self, message):
        return Raw({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)

    def check(self, body):
        require(self.paths[-1] == "/v1/messages" and self.headers[-1]["anthropic-version"], "Unknown path")
        self.check_body(body)

    def check_body(self, body, takes_temperature=False):
        require(takes_temperature or "temperature" not in body, "`temperature` is not supported in this API version")
        self.check_settings(body)
        for tool in body.get("tools", ()):
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,128}", tool["name"]), "Invalid name")
            require(not {"anyOf", "oneOf", "allOf"} & tool["input_schema"].keys(), "No union at the top level")
        require("tools" in body or '"tool_use"' not in json.dumps(body), "Requests with `tool_use` must define `tools`")
        require(json.dumps(body).count('"cache_control"') <= 4, "Too many cache breakpoints")
        waiting = []
        for position, message in enumerate(body["messages"]):
            require(message["role"] == ("user", "assistant")[position % 2], "Roles must alternate")
            blocks = message["content"]
            require(blocks and all(b["text"].strip() for b in blocks if b["type"] == "text"), "Text must not be empty")
            require([b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting, "Results must come first")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(all(re.fullmatch(r"[A-Za-z0-9_-]+", id) for id in waiting), "Invalid id")
            for block in blocks:
                if block["type"] == "thinking" and "5-5" in body["model"]:
                    require(
                        block["signature"] == self.sign(body, position),
                        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                    )

    def check_settings(self, body):
        thinking, manual = body.get("thinking", {}), "4-5" in body["model"]
        kind = thinking.get("type")
        forces = body.get("tool_choice", {}).get("type") in ("tool", "any")
        if manual:
            require(kind != "adaptive", "adaptive thinking is not supported on this model")
            if kind == "enabled":
                require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
                require(not forces, "Thinking may not be enabled when tool_choice forces tool use.")
                require("temperature" not in body, "`temperature` may only be set to 1 when thinking is enabled")
        else:
            require(kind in (None, "adaptive"), f'"thinking.type.{kind}" is not supported for this model.')
            require(not forces, 'tool_choice: type "tool" and "any" are not supported for this model')
            require("temperature" not in body, "`temperature` is deprecated for this model")
        if schema := body.get("output_config", {}).get("format", {}).get("schema"):
            require(schema.get("additionalProperties") is False, "output_config.format.schema: objects must be closed")
            require('"minimum":' not in json.dumps(schema), "output_config.format.schema: minimum is not supported")

    def sign(self, body, position):
        prefix = json.dumps([body.get("system"), body.get("tools"), body["messages"][:position]])
        return sha256(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()

    def render(self, reply, body):
        text, calls = split(reply)
        signature = self.sign(body, len(body["messages"]))
        thought = "" if len(self.requests) > 1 else "Hmm."
        blocks = [{"type": "thinking", "thinking": thought, "signature": signature}]
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "redacted_thinking", "data": "opaque"}]
        blocks += [
            {"type": "tool_use", "id": f"toolu_{len(self.requests)}_{number}", "name": call.name, "input": call.args}
            for number, call in enumerate(calls)
        ]
        self.issued[len(self.requests)] = blocks
        usage = {"input_tokens": 3, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 2, "output_tokens": 1}
        ending = {"stop_reason": "tool_use" if calls else "end_turn"}
        if not body["stream"]:
            return Raw({"type": "message", "content": blocks, "usage": usage | {"output_tokens": 5}, **ending})
        events = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
        for index, block in enumerate(blocks):
            events += [event | {"index": index} for event in _block_events(block)]
        events += [{"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}}, {"type": "message_stop"}]
        return named_events(events)


def _block_events(block):
    start, deltas = dict(block), []
    for field in ("text", "thinking", "signature"):
        if field in block:
            start[field] = ""
            deltas += [{"type": f"{field}_delta", field: half} for half in (block[field][:2], block[field][2:])]
    if "input" in block:
        start["input"], text = {}, json.dumps(block["input"]) if block["input"] else ""
        deltas += [{"type": "input_json_delta", "partial_json": half} for half in (text[:5], text[5:])]
    yield {"type": "content_block_start", "content_block": start}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}


VENDORS = [OpenAI, Anthropic, DashScope, DeepSeek, Gemini, OpenRouter, Ollama]
