"""A model on loopback for each agent program. The prompt is its script: `script(...)` makes one."""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


def script(*steps):
    """Each step is a tool's name with its input, or the words that end the turn."""
    return f"SCRIPT:{base64.b32encode(json.dumps(steps).encode()).decode()}:"


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.cues = {}
        """Steps for a prompt that holds some words, where a test does not write the prompt.

        Or a function, which is given the results of the turn's tools so far and returns the next step.
        """

    def saw(self, words):
        return any(words in json.dumps(request) for request in self.requests)

    def step(self, request):
        results = []
        for item in map(json.dumps, reversed(request.get("messages") or request.get("input") or request["contents"])):
            steps = next((steps for words, steps in self.cues.items() if words in item), None)
            if not callable(steps) and (run := re.search(r"council run (\w+)", item)):
                steps = json.loads(json.dumps(steps).replace("RUN", run[1]))
            if found := re.findall("SCRIPT:([A-Z2-7=]+):", item):
                steps = json.loads(base64.b32decode(found[-1]))
            if re.search('"(tool_result|function_call_output|custom_tool_call_output|functionResponse)"', item):
                results.insert(0, item)
            elif steps and request.get("tools"):
                return steps(results) if callable(steps) else [*steps, "Done."][min(len(results), len(steps))]
        return "Fine."


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if "contents" in request:
            self.wfile.write(f"data: {json.dumps(candidates(self.server.step(request)))}\n\n".encode())
            return
        for event in (responses if "responses" in self.path else messages)(self.server.step(request)):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


def messages(step):
    usage = {"input_tokens": 100, "output_tokens": 10}
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = "end_turn" if isinstance(step, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def candidates(step):
    part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def responses(step):
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    else:
        found = re.fullmatch("(mcp__[a-z]+|multi_agent_v1)__(.*)", step[0])
        item = {"type": "function_call", "call_id": uuid4().hex, "name": step[0], "arguments": json.dumps(step[1])}
        item |= {"namespace": found[1], "name": found[2]} if found else {}
    yield {"type": "response.created", "response": {"id": "r"}}
    yield {"type": "response.output_item.done", "item": item | {"id": f"item_{uuid4().hex}"}}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.completed", "response": {"id": "r", "usage": usage}}
