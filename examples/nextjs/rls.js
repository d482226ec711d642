// Asks rls about a request, for an application that Envoy does not front. It needs RLS_URL, as in
// https://rls.example.com:8080, and RLS_TOKEN. The limits are those of config/limits.yaml.

const PASSED_ON = ["RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset", "Retry-After"];

// Half of a surrogate pair would make the JSON invalid.
const wellFormed = (text) => new TextDecoder().decode(new TextEncoder().encode(text));

/**
 * Counts a request against descriptors such as { route: "ai", user }, all together.
 * The status is 200, 429, or 503 for anything else: an unanswered request is refused.
 */
export async function decide(...descriptors) {
  try {
    const response = await fetch(`${process.env.RLS_URL}/json`, {
      method: "POST",
      headers: { authorization: `Bearer ${process.env.RLS_TOKEN}` },
      body: JSON.stringify({
        domain: "edge",
        descriptors: descriptors.map((descriptor) => ({
          entries: Object.entries(descriptor).map(([key, value]) => ({ key, value: wellFormed(String(value ?? "none")) })),
        })),
      }),
      cache: "no-store",
      signal: AbortSignal.timeout(2000),
    });
    await response.arrayBuffer();
    if (response.status === 200 || response.status === 429) {
      const headers = PASSED_ON.filter((name) => response.headers.has(name)).map((name) => [name, response.headers.get(name)]);
      return { status: response.status, headers: Object.fromEntries(headers) };
    }
    console.error(`rls answered ${response.status}`);
  } catch (error) {
    console.error(`rls did not answer: ${error.message}`);
  }
  return { status: 503, headers: {} };
}

/** The response to a request that was not admitted. */
export const refusal = ({ status, headers }) =>
  Response.json({ error: status === 429 ? "Too many requests" : "Try again later" }, { status, headers });

/**
 * Wraps a server action, which is counted straight after authorisation, whatever it then does.
 * authorise returns the session's verified wallet, or throws. Next.js hides what an action throws
 * from the browser, so a refusal is returned.
 */
export const limitedAction = (route, authorise, action) => async (...args) => {
  const wallet = await authorise();
  const { status, headers } = await decide({ route, wallet });
  return status === 200 ? action(wallet, ...args) : { refused: status, headers };
};
