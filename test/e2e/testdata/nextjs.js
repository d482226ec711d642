// Runs examples/nextjs against the rls at RLS_URL. With EXPECT=refusals, that cannot answer.
import assert from "node:assert/strict";
import { middleware } from "./middleware.js";
import { decide, limitedAction } from "./rls.js";

const send = (address, line, body, headers = {}) => {
  const [method, path] = line.split(" ");
  return middleware(new Request(`http://app.test${path}`, { method, body, headers: { "x-real-ip": address, ...headers } }));
};

async function passes(limit, attempt) {
  const statuses = [];
  for (let i = 0; i <= limit; i++) statuses.push((await attempt(i)).status);
  assert.deepEqual(statuses, [...Array(limit).fill(200), 429]);
}

let ran = 0;
const wallet = "0xabcdef0123456789abcdef0123456789abcdef01";
const action = (route, as) => limitedAction(route, async () => as ?? assert.fail("signed out"), async (_, argument) => ({ ran: ++ran, argument }));

if (process.env.EXPECT === "refusals") {
  assert.equal((await send("192.0.2.50", "GET /api/items")).status, 503);
  assert.equal((await action("checkin", wallet)()).refused, 503);
  assert.equal(ran, 0);
} else {
  await passes(5, (i) => send("192.0.2.1", "POST /api/login", `{"email":"${i}@example.com"}`, { "x-forwarded-for": `198.51.100.${i}` }));
  await passes(5, (i) => send(`192.0.2.${10 + i}`, `POST /api/${["login", "%6cogin", "LOGIN/"][i % 3]}`, '{"email":"Victim@example.com"}'));
  assert.equal((await send("192.0.2.2", "POST /api/login", '{"email":["victim@example.com"]}')).status, 429);
  assert.equal((await send("192.0.2.2", "POST /api/login", '{"email":"\\ud800"}')).status, 200);
  await passes(30, () => send("192.0.2.1", "GET /api/auth/nonce"));
  await passes(10, () => send("192.0.2.1", "POST /api/auth/verify"));
  await passes(10, (i) => send("192.0.2.1", `GET /api/items?page=${i}`));
  await passes(20, () => decide({ route: "ai", user: "u" }));

  const [refused, admitted] = [await send("192.0.2.1", "GET /api/items"), await send("192.0.2.1", "GET /api/orders")];
  assert.ok(refused.headers.get("retry-after") > 0);
  assert.deepEqual([refused, admitted].map((r) => r.headers.get("ratelimit-remaining")), ["0", "9"]);

  for (const [route, limit] of [["submitApplication", 5], ["checkin", 20], ["transitionApplication", 120]]) {
    await passes(limit, async () => ({ status: (await action(route, wallet)("x")).refused ?? 200 }));
  }
  assert.ok((await action("checkin", wallet.toUpperCase())()).headers["Retry-After"] > 86000);
  await assert.rejects(action("checkin", null)(), /signed out/);
  assert.equal(ran, 145);
}
