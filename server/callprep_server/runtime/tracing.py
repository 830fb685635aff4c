"""A span for each call or exchange, sent over OTLP/HTTP. Needs the `tracing` extra.

Of the request, only its `traceparent` header is read. Spans are made once the answer is ready.
"""

import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from callprep_server.errors import Refusal
from callprep_server.rpc.servicer import SERVICE_NAME, Reply
from callprep_server.rpc.shell import Recorder
from callprep_server.rpc.statuses import Rpc
from callprep_server.runtime.logs import describe


class Tracing:
    def __init__(self, endpoint: str) -> None:
        resource = Resource.create({"service.name": "callprep"})
        self._provider = TracerProvider(
            resource=resource.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=3)))

    def recorder(self, method: str) -> Recorder:
        tracer = self._provider.get_tracer("callprep")
        propagator = TraceContextTextMapPropagator()

        def record(call: Rpc | None, seconds: float, reply: Reply | None) -> None:
            ended = time.time_ns()
            headers = (call and call.invocation_metadata()) or ()
            parent = {k: v for k, v in headers if k == "traceparent"}
            span = tracer.start_span(
                f"{SERVICE_NAME}/{method}",
                propagator.extract(parent),
                SpanKind.SERVER,
                {f"callprep.{key}": value for key, value in describe(reply).items()},
                start_time=ended - int(seconds * 1e9),
            )
            if isinstance(reply, Refusal) and reply.reason in ("INTERNAL", "OVERLOADED"):
                span.set_status(StatusCode.ERROR)
            span.end(ended)

        return record

    def close(self) -> None:
        """Send the spans that are still waiting."""
        self._provider.shutdown()
