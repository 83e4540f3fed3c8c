// The frame: signing in, the address, and keeping a page fresh. A page is a function that loads its data, and one that draws that.
import { deployments, nodes } from "./cluster.js";
import { compare } from "./compare.js";
import { fill, h } from "./dom.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { empty, notice } from "./parts.js";
import { search, searches } from "./searches.js";

const pages = new Map(Object.entries({ jobs, job, compare, searches, search, nodes, deployments }));
const tabOf = new Map([["job", "jobs"], ["compare", "jobs"], ["search", "searches"]]);
const refreshMs = 1000, patienceMs = 30000;
const [header, main] = ["header", "main"].map(tag => document.querySelector(tag));

// A browser may refuse to store anything.
function stored(storage, key) {
  let value = "";
  try { value = window[storage].getItem(key) ?? ""; } catch { /* it lasts until a reload */ }
  return {
    get: () => value,
    set(next) {
      value = next;
      try { window[storage].setItem(key, next); } catch { /* likewise */ }
    },
  };
}

// A cookie would go to every port of the host.
const token = stored("sessionStorage", "gyre-token"), theme = stored("localStorage", "gyre-theme");

async function request(method, route, query = {}) {
  const headers = { "X-Gyre-Dashboard": "1" };
  // A header is bytes, so a token that is not ASCII goes as its UTF-8.
  if (token.get()) headers.Authorization = "Bearer " + String.fromCharCode(...new TextEncoder().encode(token.get()));
  const reply = await fetch(`api/${route}?${new URLSearchParams(query)}`, { method, headers, signal: AbortSignal.timeout(patienceMs) }).catch(() => {
    throw new Error(`Gyre does not answer at ${location.host}. It may have been stopped; this page keeps trying.`);
  });
  if (!reply.ok) throw Object.assign(new Error((await reply.text()).trim() || reply.statusText), { status: reply.status });
  return reply.json();
}

let about, view;

// A View is one visit to a page.
class View {
  loads = 0;

  constructor() {
    const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
    [this.name, this.query] = [name, new URLSearchParams(query)];
  }

  get about() { return about; }

  get(route, query) { return request("GET", route, query); }

  async post(route, query) {
    this.refusal = await request("POST", route, query).then(() => undefined, error => error);
    this.refresh();
  }

  // set changes the address's query, where "" removes a key.
  set(changes) {
    for (const [key, value] of Object.entries(changes)) value === "" ? this.query.delete(key) : this.query.set(key, value);
    history.replaceState(null, "", `#${this.name}?${this.query}`);
    this.redraw();
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.timer);
    const load = ++this.loads, began = performance.now();
    let data = this.data, error;
    try {
      about ??= await this.get("about");
      if (this.name === "" && this === view) {
        history.replaceState(null, "", "#" + (about.home || "jobs"));
        return visit();
      }
      data = await pages.get(this.name)?.load(this);
    } catch (caught) {
      error = caught;
    }
    if (this !== view || load !== this.loads) return;
    [this.data, this.error, this.locked] = [error?.status === 404 ? undefined : data, error, [401, 403].includes(error?.status)];
    if (this.locked) about = undefined;
    this.redraw();
    // A page that is slow to load leaves the server most of its time.
    if (!this.locked) this.timer = setTimeout(() => document.hidden || this.refresh(), Math.max(refreshMs, 4 * (performance.now() - began)));
  }

  redraw() {
    drawHeader();
    const trouble = this.error ?? this.refusal;
    let content;
    if (this.locked) content = signIn(this.error);
    else if (this.data) content = [h("div", { role: "alert" }, trouble && notice("bad", trouble.message)), pages.get(this.name).draw(this.data, this)];
    else if (trouble && trouble.status !== 404) content = h("div", { role: "alert" }, empty("This page cannot be shown", trouble.message));
    else if (trouble || !pages.has(this.name)) content = empty("Not found", trouble?.message ?? "There is no such page", ". ", h("a", { href: "#jobs" }, "Go to the list"), ".");
    fill(main, content);
    main.removeAttribute("aria-busy");
    document.title = [main.querySelector("h1")?.textContent, "Gyre"].filter(Boolean).join(" · ");
    if (this.locked) main.querySelector("input").focus();
  }
}

function visit() {
  const given = location.hash.match(/^#token=(.+)$/);
  if (given) {
    token.set(given[1]);
    about = undefined;
    history.replaceState(null, "", location.pathname);
  }
  clearTimeout(view?.timer);
  view = new View();
  main.setAttribute("aria-busy", "true");
  fill(main, h("p.faint.loading", "Loading…"));
  return view.refresh();
}

function signIn(error) {
  const onsubmit = e => {
    e.preventDefault();
    token.set(e.target.elements.token.value.replace(/[\0-\x1f]/g, "").trim());
    view.refresh();
  };
  return h("form.card.signin", { onsubmit },
    h("h1", "Sign in"),
    h("p.faint", "A head says where its token is when it starts, usually in ", h("code", "~/.gyre/token"), ". For a folder, open the address that the command printed."),
    h("label", "Token", h("input", { name: "token", type: "password", autocomplete: "current-password", required: true })),
    h("div", { role: "alert" }, error.status === 403 && notice("bad", /Invalid authentication/.test(error.message) ? "That is not the token." : error.message)),
    h("button.primary", "Sign in"));
}

function drawHeader() {
  const tabs = !about ? [] : about.cluster ? { jobs: "Jobs", searches: "Searches", deployments: "Deployments", nodes: "Nodes" } : { jobs: "Runs", searches: "Searches" };
  const nextTheme = () => { theme.set({ "": "dark", dark: "light" }[theme.get()] ?? ""); drawHeader(); };
  const signOut = () => { token.set(""); about = undefined; visit(); };
  document.documentElement.dataset.theme = theme.get();
  fill(header,
    h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h("a.brand", { href: "#" }, h("img", { src: "icon.svg", alt: "" }), "Gyre"),
    h("nav", Object.entries(tabs).map(([name, text]) => h("a", { href: "#" + name, "aria-current": name === (tabOf.get(view.name) ?? view.name) && "page" }, text))),
    h("span.faint.clip.grow.where", about && [about.name, about.tenant && h("span.tag", about.tenant)]),
    h("button", { id: "theme", onclick: nextTheme }, `Theme: ${theme.get() || "auto"}`),
    about && token.get() && h("button", { onclick: signOut }, "Sign out"));
}

addEventListener("hashchange", () => { visit(); main.focus({ preventScroll: true }); });
document.addEventListener("visibilitychange", () => document.hidden || view.locked || view.refresh());
addEventListener("keydown", e => {
  const filter = main.querySelector("input[type=search]");
  if (e.key !== "/" || !filter || e.target === filter) return;
  e.preventDefault();
  filter.focus();
});
visit();
drawHeader();
