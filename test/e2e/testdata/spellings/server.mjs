// An application that routes as many Node programs do, and names the route that it served in X-Route.
// The second argument chooses how it finds the path: with the URL class, or by decoding it and resolving it as a file name.
import { createServer } from "node:http";
import { posix } from "node:path";

const [port, style] = process.argv.slice(2);

const routes = [
  ["public", /^\/public(\/|$)/i],
  ["login", /^\/api\/login\/?$/i],
  ["download", /^\/files\/[^/]+\/download\/?$/i],
  ["item", /^\/items\/[^/]+\/?$/i],
];

function pathOf(target) {
  if (style === "url") return new URL(target, "http://localhost").pathname;
  return posix.normalize(decodeURIComponent(target.split("?")[0]));
}

createServer((request, response) => {
  try {
    const path = pathOf(request.url);
    const [name] = routes.find(([, pattern]) => pattern.test(path)) ?? ["none"];
    response.setHeader("X-Route", name);
  } catch {
    response.statusCode = 400;
  }
  response.end();
}).listen(Number(port), "127.0.0.1");
