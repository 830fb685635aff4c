"""The conformance runner of the Python client. README.md gives the protocol."""

import json
import re
import sys
import time
from functools import partial

import httpx2
from google.protobuf import json_format

from callprep import CallprepError, Client
from callprep.v1 import models_pb2, prepare_pb2, pruning_pb2


def snake(fields):
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in fields.items()}


def pruned_list(result):
    report = json_format.MessageToDict(result.report)
    return {"messages": [json.dumps(message) for message in result.messages], "report": report}


def names(models):
    return [f"{model.provider}:{model.model_id}" for model in models]


class Runner:
    """Each op reads its line, and gives the call to time and a function to write its result."""

    client = run = http = None

    def connect(self, address, **settings):
        if self.client:
            self.client.close()
        for name in ("timeout", "retry_for"):
            if f"{name}_ms" in settings:
                settings[name] = settings.pop(f"{name}_ms") / 1000
        self.client = Client(address, **settings)
        return dict, dict

    def call(self, rpc, request):
        module = {"Prun": pruning_pb2, "Prep": prepare_pb2}.get(rpc[:4], models_pb2)
        message = json_format.ParseDict(request, getattr(module, f"{rpc}Request")())
        return partial(self.client.call, rpc, message), json_format.MessageToDict

    def prune_messages(self, format, messages, options):
        history = list(map(json.loads, messages))
        prune = partial(self.client.prune_messages, history, format=format, **snake(options))
        return prune, pruned_list

    def prune_request(self, format, body, options):
        return partial(self.client.prune_request, body, format=format, **snake(options)), (
            lambda found: {"body": found.request, "report": json_format.MessageToDict(found.report)}
        )

    def prepare_call(self, format, body, options):
        return partial(self.client.prepare_call, body, format=format, **snake(options)), (
            lambda call: {
                "body": call.request,
                "report": json_format.MessageToDict(call.report),
                "targets": names([call.model, *call.model.failover] if call.model else []),
            }
        )

    def adapter(self, options, patience_ms=1000, answer_timeout_ms=60_000, **keywords):
        if self.http:
            self.http.close()
        self.reports, self.outages = [], []
        self.http = self.client.http_client(
            patience=patience_ms / 1000,
            on_report=self.reports.append,
            on_outage=self.outages.append,
            **keywords,
            **snake(options),
        )
        self.http.timeout = answer_timeout_ms / 1000
        return dict, dict

    def post(self, url, headers, body):
        def send():
            self.reports.clear()
            self.outages.clear()
            try:
                answer = self.http.post(url, headers=headers, content=body)
            except httpx2.TransportError:
                return 0, ""
            return answer.status_code, answer.text

        return send, lambda answer: {
            "status": answer[0],
            "text": answer[1],
            "reports": list(map(json_format.MessageToDict, self.reports)),
            "outage": bool(self.outages),
        }

    def resolve_model(self, id, kind, settings="null", routing_key=None):
        arguments = id, kind, json.loads(settings)
        return partial(self.client.resolve_model, *arguments, routing_key=routing_key), (
            lambda model: {
                "provider": model.provider,
                "modelId": model.model_id,
                "settings": json.dumps(model.settings),
                "failover": names(model.failover),
            }
        )

    def list_models(self, **filters):
        return partial(self.client.list_models, **filters), (
            lambda models: {"ids": [model.id for model in models]}
        )

    def conversation(self, format, options, body="null"):
        if self.run:
            self.run.close()
        self.run = self.client.conversation(
            format=format, request=json.loads(body), **snake(options)
        )
        self.lists = {"full": [], "pruned": []}
        return dict, dict

    def step(self, messages, onto):
        history = self.lists.get(onto, []) + list(map(json.loads, messages))
        result = self.run.prune(history)
        self.lists = {"full": history, "pruned": result.messages}
        return lambda: result, pruned_list

    def answer(self, line):
        (op,) = snake({line.pop("op"): None})
        repeat, nanos = line.pop("repeat", None), []
        try:
            call, write = getattr(self, op)(**snake(line))
            for _ in range(repeat or 1):
                started = time.perf_counter_ns()
                result = call()
                nanos.append(time.perf_counter_ns() - started)
        except CallprepError as error:
            return {"error": vars(error) | {"code": error.code.name}}
        return {"result": write(result)} | ({"nanos": nanos} if repeat else {})


if __name__ == "__main__":
    runner = Runner()
    for line in sys.stdin.buffer:
        print(json.dumps(runner.answer(json.loads(line))), flush=True)
