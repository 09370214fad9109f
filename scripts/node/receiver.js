// Receives webhooks for the tests, and verifies them with the reference library. It prints its URL, and
// answers with the status that the payload asks for.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const server = createServer(async (request, response) => {
  const body = await text(request), headers = /** @type {Record<string, string>} */ (request.headers);
  try {
    const { status = 200, ...rest } = /** @type {any} */ (new Webhook(process.argv[2]).verify(body, headers));
    response.writeHead(status, rest).end(JSON.stringify({ body, key: decodeURIComponent(headers["weir-key"]), path: request.url }));
  } catch (error) {
    response.writeHead(401).end(String(error));
  }
});
server.listen(0, "127.0.0.1", () => {
  console.error(`receiving at http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port};`);
});
