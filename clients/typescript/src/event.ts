// Events made from native values.

import { randomBytes } from "node:crypto";
import { types } from "node:util";

import { create } from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";

import { type Event, EventSchema } from "./gen/index.js";

/** The optional fields of an event, as `v1.Event` describes them. */
export interface EventFields {
  id?: string;
  subject?: string;
  source?: string;
  time?: Date;
  orderingKey?: string;
}

let lastTick = 0n;

/** Makes an event id: `msg_` and a version 7 UUID in hex. Later ids sort after earlier ones. */
export function newId(): string {
  // Milliseconds, then 12 bits that count the ids made within one.
  const now = BigInt(Date.now()) << 12n;
  lastTick = now > lastTick ? now : lastTick + 1n;
  const tick = lastTick.toString(16).padStart(15, "0");
  const random = (1n << 63n) | (randomBytes(8).readBigUInt64BE() >> 2n);
  return `msg_${tick.slice(0, 12)}7${tick.slice(12)}${random.toString(16)}`;
}

/**
 * Makes an event with `data` as JSON. Throws a TypeError for what JSON would lose: NaN, the
 * infinities, a bigint, an invalid Date, a Map, a Set, and `undefined` as the whole value.
 */
export function newEvent(
  owner: string,
  type: string,
  data: unknown,
  { id, subject, source, time, orderingKey }: EventFields = {},
): Event {
  const dataJson = JSON.stringify(data, refuseLoss) as string | undefined;
  if (dataJson === undefined) {
    throw new TypeError(`the data is not JSON: it is of type ${typeof data}`);
  }
  return create(EventSchema, {
    id,
    owner,
    type,
    dataJson,
    subject,
    source,
    time: time && timestampFromDate(time),
    orderingKey,
  });
}

function refuseLoss(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // Not `instanceof`, which misses values from another realm, such as Node's own under Jest.
  // By now `toJSON` has turned an invalid Date into null, so look at the original.
  const number = value === null && types.isDate(this[key]) ? this[key].getTime() : value;
  if ((typeof number === "number" || types.isNumberObject(number)) && !Number.isFinite(+number)) {
    throw new TypeError(`the data is not JSON: "${key}" is ${String(this[key])}`);
  }
  if (types.isMap(value) || types.isSet(value)) {
    throw new TypeError(`the data is not JSON: "${key}" is a ${value.constructor.name}`);
  }
  return value;
}
