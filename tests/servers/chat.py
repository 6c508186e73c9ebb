"""Chat Completions, as each of its speakers has it."""

from tests.servers.wire import Call, Completion, Prompt, Response, Wire, only, require


class Compatible(Wire):
    model = "loopback"
    route = "/chat/completions"
    fields = "model messages max_tokens temperature top_p seed stop"

    def generates(self, call: Call) -> bool:
        return call.method == "POST" and call.path == self.base + self.route

    def parse(self, body: dict, path: str) -> Prompt:
        only(body, self.fields)
        require(body["messages"], "messages must not be empty")
        for message in body["messages"]:
            only(message, "role content")
            require(message["role"] in ("system", "user", "assistant"), "Invalid role")
            require(isinstance(message["content"], str), "content must be a string")
        require(0 <= body.get("seed", 0) < 2**63, "seed is out of range")
        return Prompt(
            body["model"], body["messages"], body.get("max_completion_tokens", body.get("max_tokens"))
        )

    def render(self, completion: Completion, prompt: Prompt) -> dict:
        message = {"role": "assistant", "content": completion.text, "refusal": None}
        if completion.finish == "refused":
            message |= {"content": None, "refusal": completion.text or "I cannot help with that."}
        finish = "length" if completion.finish == "truncated" else "stop"
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": prompt.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            **({"usage": self.usage(completion)} if self.options.usage else {}),
        }

    def usage(self, completion: Completion) -> dict:
        usage = completion.usage
        return {
            "prompt_tokens": completion.prompt_tokens,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "completion_tokens_details": {"reasoning_tokens": completion.reasoning},
        }

    def errors(self, message: str) -> dict[str, tuple[int, str | None, str]]:
        return {
            "key": (401, "invalid_api_key", f"Incorrect API key provided: {message}."),
            "model": (404, "model_not_found", f"The model `{message}` does not exist."),
            "path": (404, None, "Invalid URL"),
            "credit": (429, "insufficient_quota", "You exceeded your current quota."),
            "long": (400, "context_length_exceeded", "This model's maximum context length was exceeded."),
            "filtered": (400, "invalid_prompt", "Your prompt was flagged as violating our usage policy."),
            "rejected": (400, None, message),
            "429": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
            "500": (500, None, "The server had an error while processing your request."),
            "504": (504, None, "Gateway timeout"),
            "overloaded": (503, None, "The engine is currently overloaded."),
        }

    def error(self, name: str, message: str) -> Response:
        status, code, text = self.errors(message)[name]
        wait = self.options.retry_after
        headers = {"retry-after": f"{wait:g}"} if name == "429" and wait is not None else None
        return Response(status, {"error": {"message": text, "type": "error", "code": code}}, headers)
