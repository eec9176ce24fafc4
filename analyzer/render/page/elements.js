"use strict";
// Builds elements. Text from dumps only ever becomes text nodes and title attributes.

const data = JSON.parse(document.getElementById("data").textContent);
// What the evidence cannot show, as [subject, reason].
const omissions = [];

// el("td.count.dim", "text", child, [children]). Children that are null or false are left out.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(3)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function svg(tag, attributes) {
  return withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}

function section(id, title, lead, ...children) {
  const heading = el("h2", title);
  return withAttributes(el("section", heading, lead && el("p.lead", lead), children), { id });
}

function omit(subject, reason) {
  omissions.push([subject, reason]);
  return null;
}

function fold(summary, ...children) {
  return el("details", el("summary", summary), children);
}

function table(heads, rows) {
  const head = el(
    "thead",
    el(
      "tr",
      heads.map((text) => el("th", text)),
    ),
  );
  return el(".scroll", el("table", head, el("tbody", rows)));
}

function definitions(pairs) {
  const entry = ([label, text]) => [el(label ? "dt" : "dt.continued", label), el("dd", text)];
  return el("dl", pairs.map(entry));
}

function causeTag() {
  return el("span.tag", "cause");
}

function count(number, noun) {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// One picture for each finding that has one, under its summary if there are several.
function perFinding(draw) {
  const pictured = data.findings.filter((finding) => finding.waits);
  const pictures = pictured.map((finding, index) => {
    const picture = draw(finding);
    if (!picture || pictured.length === 1) return picture;
    return index < 2 ? el("", el("h3", finding.summary), picture) : fold(finding.summary, picture);
  });
  return pictures.filter(Boolean);
}
