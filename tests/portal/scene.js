// A made-up shop with something on every screen, for pictures and for checks of the layout.

import { orders, receiver } from "./server.js";

const TYPES = {
  "invoice.issued": "An invoice has been sent to the customer.",
  "invoice.voided": "An invoice has been withdrawn. Use credit notes instead.",
  "order.created": "A customer has placed an order.",
  "order.paid": "The payment for an order has arrived.",
  "order.refunded": "An order has been refunded, in whole or in part.",
  "shipment.sent": "An order has left the warehouse.",
};
const ORDER = { id: 4711, total: 1500, currency: "EUR", lines: [{ sku: "tea-500g", count: 2 }] };

export async function declareTypes(server) {
  const schema = { type: "object", properties: { id: { type: "integer" }, total: { type: "integer", description: "In cents" } } };
  for (const [name, description] of Object.entries(TYPES)) {
    const [schema_json, example_json] = [schema, ORDER].map((it) => JSON.stringify(it));
    const event_type = { name, description, schema_json, example_json, deprecated: name === "invoice.voided" };
    await server.call("EventTypeService/DeclareEventType", { event_type });
  }
}

/** Returns the address of each screen. */
export async function scene(server, owner) {
  await declareTypes(server);
  const json = { "content-type": "application/json" };
  const [fine, locked] = [await receiver(() => [200, '{"ok":true}', json]), await receiver()];
  const warehouse = await server.add(owner, { url: locked.url, description: "Warehouse", event_types: ["order.*"], headers: { "X-Api-Key": "old-key" } });
  const books = await server.add(owner, { url: fine.url, description: "Accounting" });
  await server.add(owner, { url: fine.url, description: "Large orders", template: "slack", filter: "data.total > 1000", event_types: ["order.paid"] });
  const lake = await server.add(owner, { pull: true, description: "Data lake", event_types: ["invoice.*", "shipment.*"] });

  const types = ["order.created", "order.paid", "order.paid", "order.refunded"];
  const events = orders(419).map((_, index) => ({ type: types[index % 4], subject: `orders/${4705 + index}`, data: { ...ORDER, id: 4705 + index } }));
  await server.emit(owner, ...events.slice(0, 6));
  await server.settles(warehouse.id, (it) => it.deliveredCount === "6");
  locked.answer = () => [401, '{"error":"this key has been revoked"}', json];
  await server.emit(owner, ...events.slice(6), { type: "invoice.issued", subject: "invoices/88" }, { type: "shipment.sent", subject: "orders/4705" });
  await server.settles(books.id, (it) => !it.pendingCount);
  await server.settles(warehouse.id, (it) => it.consecutiveFailures);
  await server.call("EndpointService/UpdateEndpoint", { endpoint: { id: books.id, rate_limit: 50 }, update_mask: "rateLimit" });

  // No call can make the hours of the past.
  server.sql(`INSERT INTO hooklane.hours (endpoint, hour, delivered, failed, total_us, longest_us, owner)
    SELECT num, (extract(epoch FROM now())::bigint / 3600 - ago) * 3600, 260 + 170 * sin(ago / 3.4 + num) + ago * 37 % 50,
           CASE WHEN id = '${warehouse.id}' AND ago IN (9, 10) THEN 44 ELSE 0 END, 1e6, 1e5, owner
    FROM hooklane.endpoints, generate_series(1, 23) ago WHERE owner = '${owner}' ON CONFLICT DO NOTHING`);

  return {
    endpoints: "endpoints",
    add: "add",
    edit: `endpoints/${warehouse.id}/edit`,
    endpoint: `endpoints/${warehouse.id}`,
    pull: `endpoints/${lake.id}`,
    log: "log",
    delivery: `log/${(await server.get(warehouse.id)).status.headDeliveryId}`,
    recover: "recover",
    catalogue: "catalogue",
    type: "catalogue/order.paid",
    activity: "activity",
    missing: "endpoints/none",
  };
}
