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

function setUp(given) {
  // A reset keeps what the user typed or clicked.
  if (JSON.stringify(given.chosen) !== JSON.stringify(setting?.chosen)) {
    $("instruction").value = given.instruction ?? "";
    aim(given.goal);
  }
  setting = given;
  const { size, matrix, image } = setting.map, byGoal = setting.takes === "goal";
  $("instruction").hidden = byGoal;
  $("hint").hidden = !byGoal;
  $("choices").hidden = !setting.chosen;
  for (const [id, names] of [["policy", setting.policies], ["scene", setting.scenes]])
    $(id).replaceChildren(...(names ?? []).map((name, at) => new Option(name, at, false, at === setting.chosen[id])));
  $("views").replaceChildren(...setting.cameras.map((name) =>
    made("figure", {}, made("img", { alt: "" }), made("figcaption", {}, name), made("span", { class: "pixel", hidden: "" }))));
  $("map").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  $("map").classList.toggle("clickable", byGoal);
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
    const [image, , dot] = $("views").children[view].children;
    image.src = picture;
    dot.hidden = news.pixel?.[0] !== view;
    if (!dot.hidden) Object.assign(dot.style, { left: `${100 * news.pixel[1]}%`, top: `${100 * news.pixel[2]}%` });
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

const start = () => order("start", { goal, instruction: $("instruction").value });
const choose = (route) => order("choose", { policy: +$("policy").value, scene: +$("scene").value, route });
$("start").onclick = start;
$("pause").onclick = () => order(status === "running" ? "pause" : "resume");
$("reset").onclick = () => order("reset", setting.chosen);
$("stop").onclick = () => order("stop");
$("policy").onchange = $("scene").onchange = () => choose(0);
$("route").onclick = () => choose(setting.chosen.route + 1);
$("map").onclick = ({ clientX, clientY }) => {
  if (setting?.takes !== "goal") return;
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($("world").getScreenCTM().inverse());
  aim([x, y]);
  if (status === "running") start();
};
addEventListener("keydown", ({ key }) => key === "Escape" && order("stop"));
addEventListener("pagehide", () => socket.close());
