"""The adapter as handlers of a boto3 client's events.

botocore builds and signs a request anew for each attempt, from a dict that the handlers rewrite.
Its own retries go on from the last request that the adapter has to offer.
"""

from typing import Any

from callprep._adapter.calls import Adapter
from callprep._adapter.outgoing import Outgoing
from callprep._transport import run
from callprep.errors import invalid

_CALL, _FOREIGN = "callprep_call", "callprep_foreign"
_OPERATIONS = (
    "Converse",
    "ConverseStream",
    "InvokeModel",
    "InvokeModelWithResponseStream",
    "CountTokens",
)


def _rewrite(params: dict[str, Any], request: Outgoing) -> None:
    params.update(url=request.url, headers=dict(request.headers), body=request.body)
    params["context"][_FOREIGN] = request.foreign


def hook(adapter: Adapter, client: Any) -> None:
    """Have `adapter` prepare the client's model calls, in place of any earlier one."""
    service = getattr(getattr(client, "meta", None), "service_model", None)
    if getattr(service, "service_name", None) != "bedrock-runtime":
        raise invalid("client", 'must be a boto3.client("bedrock-runtime")')
    from botocore import UNSIGNED, exceptions

    lost = (
        exceptions.ConnectionError,
        exceptions.ConnectionClosedError,
        exceptions.ReadTimeoutError,
    )

    def before_call(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
        headers = [(name.lower(), value) for name, value in params["headers"].items()]
        if call := adapter.call(params["method"], params["url"], headers):
            context[_CALL], body = call, params["body"] or b"{}"
            body = body.read() if hasattr(body, "read") else body  # InvokeModel takes a file too.
            _rewrite(params, run(call.start(body.encode() if type(body) is str else bytes(body))))

    def needs_retry(
        request_dict: dict[str, Any], response: Any, caught_exception: Exception | None, **_: Any
    ) -> float | None:
        call = request_dict["context"].get(_CALL)
        if not call or not (response or isinstance(caught_exception, lost)):
            return None
        status = response[0].status_code if response else 0
        if 0 < status < 400:
            call.accepted()
            return None
        if not (request := run(call.again(status, response[0].content if response else b""))):
            return None
        _rewrite(request_dict, request)
        return 0  # Seconds to wait.

    def choose_signer(context: dict[str, Any], **_: Any) -> object:
        return UNSIGNED if context.get(_FOREIGN) else None

    handlers = {
        "before-call": before_call,
        "needs-retry": needs_retry,
        "choose-signer": choose_signer,
    }
    for operation in _OPERATIONS:
        for event, handler in handlers.items():
            name = f"{event}.bedrock-runtime.{operation}"
            client.meta.events.unregister(name, unique_id=f"callprep-{name}")
            client.meta.events.register_first(name, handler, unique_id=f"callprep-{name}")
