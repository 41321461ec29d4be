"use strict";
// Whatever the server or the user wrote goes in through textContent and attributes, never as markup.
const $ = (id) => document.getElementById(id);
const socket = new WebSocket(new URL("socket" + location.search, location.href.replace(/^http/, "ws")));
const latencies = {};
let setting, status, goal;

function made(tag, attributes = {}, ...children) {
  const drawn = ["svg", "polyline", "line", "text"].includes(tag);
  const element = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function order(action, more = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ do: action, ...more }));
}

function notify(text) {
  $("notice").hidden = !text;
  $("notice").textContent = text;
}

function aim(point) {
  goal = point;
  $("goal").setAttribute("visibility", goal ? "visible" : "hidden");
  if (goal) $("goal").setAttribute("transform", `translate(${goal})`);
}

const kind = () => $("kind").value || "point";
const byGoal = () => setting?.takes === "goal" && kind() === "point";

function showKind() {
  $("instruction").hidden = byGoal();
  $("hint").hidden = !byGoal();
  $("map").classList.toggle("clickable", byGoal());
}

function setUp(given) {
  // A reset keeps what the user typed or clicked.
  if (JSON.stringify(given.chosen) !== JSON.stringify(setting?.chosen)) {
    $("instruction").value = given.instruction ?? "";
    aim(given.goal);
  }
  setting = given;
  const { size, matrix, image } = setting.map;
  $("kind").hidden = setting.tasks.length < 2;
  $("kind").replaceChildren(...setting.tasks.map((name) => new Option(name, name, false, name === setting.chosen?.task)));
  showKind();
  $("choices").hidden = !setting.chosen;
  for (const [id, names] of [["policy", setting.policies], ["scene", setting.scenes]])
    $(id).replaceChildren(...(names ?? []).map((name, at) => new Option(name, at, false, at === setting.chosen[id])));
  $("views").replaceChildren(...setting.cameras.map((name) =>
    made("figure", {}, made("img", { alt: "" }), made("figcaption", {}, name),
      ...["pixel", "pixel target"].map((style) => made("span", { class: style, hidden: "" })))));
  $("map").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  $("floor").setAttribute("href", image ?? "data:,");
  $("world").setAttribute("transform", `matrix(${matrix})`);
  $("rooms").replaceChildren(...(setting.rooms ?? []).map(({ name, at }) => {
    const { x, y } = new DOMPoint(...at).matrixTransform(new DOMMatrix(matrix));
    return made("text", { x, y }, name);
  }));
  $("obstacles").replaceChildren(...(setting.obstacles ?? []).map(({ kind, ends: [[x1, y1], [x2, y2]] }) =>
    made("line", { class: kind, x1, y1, x2, y2 })));
  $("reasoning").replaceChildren();
  for (const system in latencies) delete latencies[system];
}

function showStatus(now) {
  status = $("status").className = $("status").textContent = now;
  const halted = status === "paused" || status === "stopped";
  $("pause").textContent = halted ? "Resume" : "Pause";
  $("pause").disabled = !halted && status !== "running";
}

function showLatency(latest) {
  $("latency").replaceChildren(...Object.entries(latest).flatMap(([system, ms]) => {
    const past = (latencies[system] ??= []);
    if (status === "running") past.splice(0, past.push(ms) - 100);
    const most = Math.max(...past, 1), points = past.map((value, at) => [at, 39 - (38 * value) / most]);
    return [
      made("p", {}, system, made("b", {}, `${ms.toFixed(1)} ms`)),
      made("svg", { viewBox: "0 0 100 40", preserveAspectRatio: "none" }, made("polyline", { points })),
    ];
  }));
}

function show(news) {
  if (news.setting) setUp(news.setting);
  showStatus(news.status);
  notify([news.refusal, news.reason && `Stopped: ${news.reason}.`, news.mishap].filter(Boolean).join(" "));
  if (news.reasoning && news.reasoning !== $("reasoning").firstChild?.textContent)
    $("reasoning").replaceChildren(made("li", {}, news.reasoning), ...[...$("reasoning").children].slice(0, 4));
  $("chase").hidden = !news.chase;
  if (news.chase) $("chase").firstChild.src = news.chase;
  if (!news.views) return;
  news.views.forEach((picture, view) => {
    const [image, , ...dots] = $("views").children[view].children;
    image.src = picture;
    [news.pixel, news.target].forEach((pixel, at) => {
      dots[at].hidden = pixel?.[0] !== view;
      if (!dots[at].hidden) Object.assign(dots[at].style, { left: `${100 * pixel[1]}%`, top: `${100 * pixel[2]}%` });
    });
  });
  const [x, y, yaw] = news.pose;
  $("robot").setAttribute("transform", `translate(${x} ${y}) rotate(${(180 * yaw) / Math.PI})`);
  $("trail").setAttribute("points", news.trail);
  $("plan").setAttribute("points", news.plan);
  showLatency(news.latency);
}

socket.onmessage = ({ data }) => {
  show(JSON.parse(data));
  order("seen");
};
socket.onclose = ({ reason }) => {
  showStatus("disconnected");
  notify(reason || "The link is closed, and the robot stops. Reload the page to take control again.");
  for (const control of document.querySelectorAll("button, select")) control.disabled = true;
};

const start = () => order("start", { goal, task: kind(), instruction: $("instruction").value });
const choose = (route) => order("choose", { policy: +$("policy").value, scene: +$("scene").value, task: kind(), route });
$("start").onclick = start;
$("pause").onclick = () => order(status === "running" ? "pause" : "resume");
$("reset").onclick = () => order("reset", setting.chosen);
$("stop").onclick = () => order("stop");
$("policy").onchange = $("scene").onchange = () => choose(0);
$("kind").onchange = () => (showKind(), setting.chosen && choose(0));
$("route").onclick = () => choose(setting.chosen.route + 1);
$("map").onclick = ({ clientX, clientY }) => {
  if (!byGoal()) return;
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($("world").getScreenCTM().inverse());
  aim([x, y]);
  if (status === "running") start();
};
addEventListener("keydown", ({ key }) => key === "Escape" && order("stop"));
addEventListener("pagehide", () => socket.close());
