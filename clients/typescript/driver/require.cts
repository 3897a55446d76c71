// Loads the package with `require` and with `import`, and shows that an error from either is an
// instance of each copy of ConnectError. See tests/test_typescript.py.

import { create } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import * as required from "hooklane";

async function main(): Promise<void> {
  const imported = await import("hooklane");
  const event: required.v1.Event = create(required.v1.EventSchema, { owner: "acme" });
  for (const { Client } of [required, imported]) {
    const client = new Client(process.env.HOOKLANE_SERVER ?? "", "wrong");
    const error = await client.emitEvent(event).catch((error: unknown) => error);
    const classes = [required.ConnectError, imported.ConnectError, ConnectError];
    console.log(classes.map((it) => error instanceof it).join(" "));
  }
}

void main();
