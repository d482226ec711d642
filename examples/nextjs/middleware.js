import { NextResponse } from "next/server";
import { decide, refusal } from "./rls.js";

export const config = { matcher: "/api/:path*" };

export async function middleware(request) {
  // Vercel overwrites this header. Use the one that your platform does, and never X-Forwarded-For.
  const remote_address = request.headers.get("x-real-ip");
  const path = new URL(request.url).pathname;
  const route = `${request.method} ${plain(path)}`;
  if (route === "POST /api/ai") return NextResponse.next(); // its handler counts by user: see docs/api.md

  let descriptors = [{ route: "api", remote_address, path }];
  if (route === "POST /api/login") {
    descriptors = [{ route: "login", remote_address }, { route: "login", account: await account(request) }];
  } else if (route === "POST /api/auth/verify") {
    descriptors = [{ route: "verify", remote_address }];
  } else if (/^(GET|HEAD) \/api\/auth\/nonce$/.test(route)) {
    descriptors = [{ route: "nonce", remote_address }];
  }
  const answer = await decide(...descriptors);
  return answer.status === 200 ? NextResponse.next({ headers: answer.headers }) : refusal(answer);
}

const plain = (path) =>
  path.replace(/%([0-7][0-9a-f])/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)))
    .toLowerCase().replace(/\/+/g, "/").replace(/\/$/, "");

// The handler must read the body as this does: request.json(), and then .email.
async function account(request) {
  const body = await request.clone().json().catch(() => null);
  return typeof body?.email === "string" ? body.email : "unreadable";
}
