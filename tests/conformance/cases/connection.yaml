samples:
  - &hi [{role: user, content: Hi}]
  - &works {op: pruneMessages, messages: *hi, expect: {messages: *hi}}
  - &streams {op: step, onto: full, messages: *hi, expect: {messages: *hi}}
  - &stranger {code: UNAUTHENTICATED, reason: UNAUTHENTICATED}
  - &unreachable {op: pruneMessages, messages: *hi, error: {code: UNAVAILABLE, reason: UNAVAILABLE}}
  - &late {code: DEADLINE_EXCEEDED, reason: DEADLINE_EXCEEDED}

cases:
  - name: tls/token
    why: Calls and streams carry the token over TLS.
    server: secure
    steps: [*works, {op: conversation}, *streams]

  - name: tls/wrong-token
    why: A wrong token is refused, on a stream too.
    server: secure
    connect: {token: not-the-token-0123456789}
    steps:
      - {op: pruneMessages, messages: *hi, error: *stranger}
      - {op: conversation}
      - {op: step, onto: full, messages: *hi, error: *stranger}

  - name: tls/no-token
    why: A missing token is refused.
    server: secure
    connect: {token: null}
    steps: [{op: listModels, error: *stranger}]

  - name: tls/wrong-name
    why: The client checks the name in the server's certificate.
    server: secure
    connect: {serverName: other.test, retryForMs: 0}
    steps: [*unreachable]

  - name: tls/unknown-authority
    why: The client checks who signed the server's certificate.
    server: secure
    connect: {caFile: null, serverName: localhost, retryForMs: 0}
    steps: [*unreachable]

  - name: tls/mutual
    why: The client shows its certificate, to a server whose name is not its address.
    server: mutual
    steps: [*works]

  - name: retries/failures-that-may-pass
    why: A server that is down, overloaded or going down is tried again.
    server: scripted
    steps:
      - {harness: fail, with: [UNAVAILABLE, OVERLOADED, CANCELLED]}
      - *works
      - {harness: requests, count: 4}

  - name: deadline/call
    why: A call that gets no answer ends.
    server: scripted
    connect: {timeoutMs: 1000}
    steps:
      - {harness: fail, with: [hang]}
      - {op: pruneMessages, messages: *hi, error: *late}

  - name: deadline/step
    why: A step that gets no answer ends, and the conversation goes on.
    server: scripted
    connect: {timeoutMs: 1000}
    steps:
      - {harness: fail, with: [hang]}
      - {op: conversation}
      - {op: step, onto: full, messages: *hi, error: *late}
      - *streams

  - name: server-gone
    why: A server that stays down is reported.
    server: own
    connect: {retryForMs: 200}
    steps: [*works, {harness: stop}, *unreachable]
