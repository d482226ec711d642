// Clients choose most of the text on this page. It goes in through append and textContent only, never as markup.

const $ = (id) => document.getElementById(id);
const POINTS = 60;

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

async function api(path, body) {
  // A URL may hold the token as user:password, which fetch refuses, so it is built without them.
  const url = new URL(`v1/${path}`, location.origin + location.pathname);
  const response = await fetch(url, body && { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({})); // A proxy's own errors are not JSON.
    throw new Error(refusal.error ?? `${response.status} ${response.statusText}`);
  }
  return response.json();
}

const place = ({ file, line, column }) => (line ? `${file}:${line}:${column}` : file);
const words = (entries) => (entries ?? []).map(({ key, value }) => `${key}=${value}`);
const clock = (time) => new Date(time).toLocaleTimeString();

// The rules

let page = 0;
let histories = new Map(); // of the rules on show: their last totals, and the rates so far

function record(rule, now) {
  const before = histories.get(rule.levels.join("\n"));
  const history = { ...rule, now, rates: before?.rates ?? [] };
  if (before && now - before.now < 500) return before; // a refresh between two ticks
  if (before) {
    const rate = (name) => (Math.max(rule[name] - before[name], 0) * 1000) / (now - before.now);
    history.rates = [...history.rates, [rate("admitted"), rate("denied")]].slice(-POINTS);
  }
  return history;
}

function graph(rates) {
  const svgElement = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const peak = Math.max(0, ...rates.map(([admitted, denied]) => admitted + denied));
  const bars = (bottom, height) =>
    rates.map((rate, i) => `M${POINTS - rates.length + i} ${peak - bottom(rate)}v${-height(rate)}h1v${height(rate)}z`).join("");
  const svg = svgElement("svg", { viewBox: `0 0 ${POINTS} ${peak || 1}`, preserveAspectRatio: "none", role: "img" });
  const title = svgElement("title", {});
  title.textContent = `At most ${Math.round(peak)} a second`;
  svg.append(
    title,
    svgElement("path", { class: "admitted", d: bars(() => 0, ([admitted]) => admitted) }),
    svgElement("path", { class: "denied", d: bars(([admitted]) => admitted, ([, denied]) => denied) }),
  );
  return svg;
}

// A rule gets a row for each of its levels that the rule above it has not shown.
function ruleRows(rule, above, rates) {
  let shared = 0;
  while (shared < rule.levels.length - 1 && rule.levels[shared] === above[shared]) shared++;
  const rows = rule.levels.slice(shared).map((label, i) => {
    const depth = shared + i;
    const row = el("tr", depth === 0 ? "top domain" : depth === 1 ? "top" : "", el("td", "", el("code", "", label)));
    row.style.setProperty("--depth", depth);
    if (depth < rule.levels.length - 1) row.firstChild.colSpan = 5;
    return row;
  });
  const count = (name) => el("td", `number ${rule[name] ? name : "zero"}`, rule[name].toLocaleString());
  const last = rows.at(-1);
  last.classList.add("rule");
  last.title = rule.at;
  last.append(el("td", "limit", rule.limit), el("td", "graph", graph(rates)), count("admitted"), count("denied"));
  return rows;
}

let latestQuery = 0;

async function refreshRules() {
  const query = ++latestQuery;
  const found = await api(`rules?${new URLSearchParams({ filter: $("filter").value, order: $("order").value, page })}`);
  if (query !== latestQuery) return;
  const rules = found.rules ?? [];
  const now = performance.now();
  histories = new Map(rules.map((rule) => [rule.levels.join("\n"), record(rule, now)]));
  $("rules").replaceChildren(
    ...rules.flatMap((rule, i) => ruleRows(rule, rules[i - 1]?.levels ?? [], histories.get(rule.levels.join("\n")).rates)),
  );
  page = found.page;
  const many = found.pages > 1;
  $("count").textContent =
    `${found.matches.toLocaleString()} ${found.matches === 1 ? "rule" : "rules"}` +
    `${many ? `, page ${page + 1} of ${found.pages}` : ""}. Counts are this replica's, since it started.`;
  $("previous").hidden = $("next").hidden = !many;
  $("previous").disabled = page === 0;
  $("next").disabled = page === found.pages - 1;
}

function turnTo(wanted) {
  page = wanted;
  refreshRules();
}

$("filter").oninput = $("order").onchange = () => turnTo(0);
$("previous").onclick = () => turnTo(page - 1);
$("next").onclick = () => turnTo(page + 1);

// The form

function ruleLine(lead, rule) {
  return el("p", "", `${lead} `, el("code", "", rule.path), `: ${rule.limit} `, el("span", "dim", place(rule.at)));
}

function explanation({ steps, rule, why, nearest }) {
  const lines = steps.map(({ key, value, read_as: readAs, node }) =>
    el("p", node ? "" : "denied", el("code", "", `${key}=${value}`), readAs ? ` is read as ${readAs}` : "",
      ...(node ? [" → ", el("code", "", node)] : [" → nothing"])));
  if (!rule) return [...lines, el("p", "denied", `No rule: ${why}`), ...(nearest ? [ruleLine("Nearest:", nearest)] : [])];
  const settings = Object.entries(rule.settings).map(([name, value]) => `${name}: ${name === "deny_response" ? "set" : value}`);
  return [...lines, ruleLine("Rule:", rule), el("p", "dim", settings.join(", "))];
}

function standing({ records, banned, exempt }) {
  const partLine = (record, { kind, name, value, expires, note }) =>
    el("p", "", "Record ", el("code", "", `${record.key}=${record.value}`),
      `: ${kind} ${[name, value].filter(Boolean).join("=")}`.trimEnd(),
      expires ? `, until ${new Date(expires).toLocaleString()}` : "", el("span", "dim", note ? ` (${note})` : ""));
  return [
    ...(records ?? []).flatMap((record) => record.parts.map((part) => partLine(record, part))),
    ...(banned ? [el("p", "denied", "Banned: its calls are denied, and not counted.")] : []),
    ...(exempt ? [el("p", "", "Exempt: its calls are admitted, and not counted.")] : []),
  ];
}

function counters({ rule, limits }, wasReset) {
  return [
    ruleLine(wasReset ? "Reset under" : "Rule:", rule),
    ...limits.map(({ limit, used, remaining, reset_seconds: wait }) =>
      el("p", remaining ? "" : "denied", `${limit}: ${used} used, ${remaining} remaining${wait ? `, next slot in ${wait}\u00a0s` : ""}`)),
  ];
}

$("lookup").onsubmit = async (event) => {
  event.preventDefault();
  const action = event.submitter?.value ?? "explain";
  try {
    const entries = $("entries").value.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => {
      const [, key, value] = line.match(/^([^=]+)=(.*)$/s) ?? [];
      if (!key) throw new Error(`"${line}" is not key=value`);
      return { key, value };
    });
    const answer = await api(action, { domain: $("domain").value.trim(), entries });
    const lines = action === "explain"
      ? (answer.unmatched ? [answer.unmatched] : answer.descriptors).flatMap(explanation)
      : [answer, ...(answer.more ?? [])].flatMap((rule) => counters(rule, action === "counters/reset"));
    $("result").replaceChildren(...lines, ...standing(answer));
  } catch (error) {
    $("result").replaceChildren(el("p", "denied", error.message));
  }
};

// The store, the last reload and the two lists

const STORE_MODES = { single: ", one server", cluster: ", one script per node", per_key: ", one script per counter" };

function sighting({ domain, entries, count, altered }, buttonId, ...details) {
  const button = el("button", "", $(buttonId).textContent);
  button.disabled = altered && buttonId === "inspect";
  if (button.disabled) button.title = "A value is masked or cut short here. Type the descriptor to inspect it.";
  button.onclick = () => {
    $("domain").value = domain;
    $("entries").value = words(entries).join("\n");
    $(buttonId).click();
    $("lookup").scrollIntoView({ block: "nearest" });
  };
  const text = el("code", "", el("span", "dim", `${domain} `), words(entries).join(" ").replace(/=([0-9a-f]{12})[0-9a-f]{52}\b/g, "=$1…"));
  return el("li", "", text, el("span", "number", count.toLocaleString()), button, ...details);
}

const shown = {};

// Leaves a list alone while it is the same, or under the pointer, so that a button does not move from under a click.
function showList(id, items, render) {
  const content = JSON.stringify(items);
  if (content === shown[id] || $(id).querySelector("button:hover")) return;
  shown[id] = content;
  $(id).replaceChildren(...(items?.length ? items.map(render) : [el("li", "dim", "None lately.")]));
}

function showState(id, isBad, text) {
  $(id).classList.toggle("bad", isBad);
  if ($(id).textContent !== text) $(id).textContent = text;
}

async function refreshStatus() {
  const { reload, ...status } = await api("status");
  $("version").textContent = status.version;
  $("shadow").hidden = !status.shadow_mode;
  showState("store", Boolean(status.store_error), `Store: ${status.store}${STORE_MODES[status.store_mode] ?? ""}${status.store_error && ` (${status.store_error})`}`);
  showState("reload", !reload?.applied,
    !reload ? `Waiting for limits from ${status.source}`
    : reload.applied ? `Limits: ${status.source}, loaded at ${clock(reload.time)}`
    : `Limits, at ${clock(reload.time)}: ${reload.refusal}`);

  const problems = [
    ...(reload?.problems ?? []).map((p) => `${place(p)}: ${p.warning ? "warning: " : ""}${p.message}`),
    ...(status.skipped ?? []).map(({ domain, source, count, last }) =>
      `${domain}: rules that need ${source} were skipped ${count.toLocaleString()} times, last at ${clock(last)}, ` +
      "because Envoy does not send it. Update Envoy from the output of rls envoy."),
  ].join("\n");
  $("problems").hidden = !problems;
  if ($("problems").textContent !== problems) $("problems").textContent = problems;

  if (String(status.domains) !== shown.domains) {
    shown.domains = String(status.domains);
    $("domains").replaceChildren(...(status.domains ?? []).map((name) => new Option(name)));
    $("domain").value ||= status.domains?.[0] ?? "";
  }
  showList("denied", status.denied, (client) => sighting(client, "inspect"));
  showList("unmatched", status.unmatched, (miss) => sighting(miss, "explain", el("p", "dim", `${clock(miss.last)}: ${miss.why}`)));
}

async function poll(refresh, interval) {
  for (;;) {
    try {
      if (!document.hidden) await refresh();
      $("offline").hidden = true;
    } catch (error) {
      $("offline").hidden = false;
      $("offline").textContent = `rls is not answering: ${error.message}`;
    }
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

poll(refreshRules, 1000);
poll(refreshStatus, 2000);
