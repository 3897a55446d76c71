// WatchAttempts over gRPC-Web. It reads the few protobuf fields that the page shows, so that the
// example needs no build step. The field numbers are those of proto/hooklane/v1/delivery.proto.

const UNAVAILABLE = 14;
const RESOURCE_EXHAUSTED = 8;
const TRAILERS = 0x80;

class Refusal extends Error {}

const text = (bytes) => new TextDecoder().decode(bytes);

/** Calls `onAttempt` for each attempt from now on, and resumes after a break. Throws if refused. */
export async function watch({ server, token }, onAttempt, onLive) {
  let cursor = new Uint8Array();
  for (;;) {
    try {
      // A frame is a flag byte and a length. The request has one field: 2, the cursor.
      const request = [2 << 3 | 2, cursor.length, ...cursor];
      const response = await fetch(`${server}/hooklane.v1.DeliveryService/WatchAttempts`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/grpc-web+proto" },
        body: Uint8Array.of(0, 0, 0, 0, request.length, ...request),
      });
      checkStatus(response.headers);
      for await (const message of messages(response.body)) {
        const { 1: attempt, 2: next } = fields(message);
        cursor = next;
        onLive(true);
        if (attempt) onAttempt(readAttempt(attempt));
      }
    } catch (error) {
      if (error instanceof Refusal) throw error;
    }
    onLive(false);
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}

function checkStatus(headers) {
  if ([0, UNAVAILABLE, RESOURCE_EXHAUSTED].includes(Number(headers.get("grpc-status")))) return;
  throw new Refusal(decodeURIComponent(headers.get("grpc-message")));
}

async function* messages(body) {
  const reader = body.getReader();
  let buffer = new Uint8Array();
  for (let chunk; (chunk = (await reader.read()).value); ) {
    buffer = new Uint8Array([...buffer, ...chunk]);
    let start = 0;
    while (start + 5 <= buffer.length) {
      const end = start + 5 + new DataView(buffer.buffer).getUint32(start + 1);
      if (end > buffer.length) break;
      const payload = buffer.subarray(start + 5, end);
      if (buffer[start] === TRAILERS) {
        const lines = text(payload).matchAll(/^([^:\r\n]+):(.*)$/gm);
        checkStatus(new Headers(Array.from(lines, ([, name, value]) => [name, value])));
      } else {
        yield payload;
      }
      start = end;
    }
    buffer = buffer.subarray(start);
  }
}

/** A message's fields by number: a number for a varint, and bytes for any other. */
function fields(bytes = []) {
  const found = {};
  let at = 0;
  const take = (length) => bytes.subarray(at, (at += length));
  const varint = () => {
    const byte = bytes[at++];
    return byte & 0x80 ? (byte & 0x7f) + 128 * varint() : byte;
  };
  const byWireType = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) };
  while (at < bytes.length) {
    const tag = varint();
    found[tag >> 3] = byWireType[tag & 7]();
  }
  return found;
}

/** Names the fields as the HTTP API does. */
function readAttempt(bytes) {
  const attempt = fields(bytes);
  return {
    event_type: text(attempt[5]),
    success: attempt[7] === 1,
    status_code: attempt[8],
    error: text(attempt[9]),
    start_time: new Date(fields(attempt[11])[1] * 1000),
    url: text(attempt[15]),
  };
}
