// Who waits for whom, in layers from the cause down. An arrow points at what is waited for.

function intersects(ranks, set) {
  return ranks.some((rank) => set.has(rank));
}

function makeNode(ranks, awaited, lines, more = {}) {
  return { ranks, members: new Set(ranks), awaited, lines, ...more };
}

function mergeNodes(nodes, lines) {
  const union = (key) => tidy(nodes.flatMap((node) => node[key]));
  return makeNode(union("ranks"), union("awaited"), lines, {
    isCause: nodes.some((node) => node.isCause),
  });
}

// A layer that is too wide is merged by operation, and what is still too much into one box.
function narrow(layer, most) {
  if (layer.length <= most) return layer;
  const describe = (nodes) => {
    const names = new Set(nodes.map((node) => node.lines[0]));
    const what = names.size > 1 ? `in ${count(names.size, "operation")}` : nodes[0].lines[0];
    return nodes.length > 1
      ? mergeNodes(nodes, [what, `in ${count(nodes.length, "separate wait")}`])
      : nodes[0];
  };
  const groups = groupBy(layer, (node) => node.lines[0]);
  if (groups.length > most) groups.push(groups.splice(most - 1).flat());
  return groups.map(describe);
}

function causeNode(finding, blamed) {
  if (!blamed.length) return makeNode([], [], [finding.summary]);
  const hosts = [...new Set(blamed.map(hostOf).filter(Boolean))];
  const states = [...new Set(blamed.map((rank) => statusOf(rank).text))];
  const where = hosts.length > 2 ? count(hosts.length, "host") : hosts.join(", ");
  const what = finding.links.length ? "data has stopped on a link" : states.slice(0, 2).join(", ");
  return makeNode(blamed, [], [what, where && `on ${where}`], { isCause: true });
}

// Victims in the very operation that a culprit is stuck in. No wait names them, since all are there.
function findCompanions(finding, blamed, waits) {
  const operationOf = (rank) => `${columns.status[rank]} ${columns.group[rank]}`;
  const stuck = new Set(blamed.filter((rank) => columns.group[rank] >= 0).map(operationOf));
  const named = new Set(waits.flatMap((node) => node.ranks));
  const ranks = expand(finding.victims).filter(
    (rank) => !named.has(rank) && stuck.has(operationOf(rank)),
  );
  if (!ranks.length) return null;
  return makeNode(ranks, blamed, [
    "in the same operation",
    `on ${data.map.groups[columns.group[ranks[0]]]}`,
  ]);
}

function findLayers(finding) {
  const blamed = expand(finding.culprits);
  const blamedSet = new Set(blamed);
  let left = finding.waits.map((wait) =>
    makeNode(expand(wait.ranks), expand(wait.awaited), [
      `in ${wait.operation}`,
      `on ${wait.group}`,
    ]),
  );
  // In a deadlock the cause is one of the waits.
  const inCycle =
    finding.kind === "deadlock" ? left.filter((node) => intersects(node.ranks, blamedSet)) : [];
  for (const node of inCycle) node.isCause = true;
  const layers = [[inCycle[0] ?? causeNode(finding, blamed)]];
  left = left.filter((node) => node !== layers[0][0]);
  const companions = inCycle.length ? null : findCompanions(finding, blamed, left);
  if (companions) left.unshift(companions);
  while (left.length && layers.length < (inCycle.length ? 6 : 4)) {
    const above = new Set(layers.at(-1).flatMap((node) => node.ranks));
    const followsCompanions = (node) =>
      layers.length === 1 && companions && intersects(node.awaited, companions.members);
    const layer = left.filter(
      (node) => intersects(node.awaited, above) && !followsCompanions(node),
    );
    if (!layer.length) break;
    layers.push(narrow(layer, innerWidth < 620 ? 2 : 4));
    left = left.filter((node) => !layer.includes(node));
  }
  const drawn = new Set(layers.flat().flatMap((node) => node.ranks));
  const rest = tidy([...expand(finding.victims), ...left.flatMap((node) => node.ranks)]).filter(
    (rank) => !drawn.has(rank),
  );
  if (rest.length) {
    const states = [...new Set(rest.map((rank) => statusOf(rank).text))];
    const what = states.length > 1 ? `in ${count(states.length, "operation")}` : states[0];
    const awaited = left.flatMap((node) => node.awaited);
    const isCause = inCycle.length > 0 && intersects(rest, blamedSet);
    layers.push([makeNode(rest, awaited, [what, "held up in turn"], { isRest: true, isCause })]);
  }
  return layers;
}

// Each box points at those in the layer above that it waits for, and the top one back into a cycle.
function findArrows(layers) {
  const arrows = [];
  const waitsFor = (node, other) => intersects(node.awaited, other.members);
  layers.slice(1).forEach((layer, above) => {
    for (const node of layer) {
      const targets = layers[above].filter((other) => waitsFor(node, other));
      if (targets.length) arrows.push(...targets.map((to) => ({ from: node, to })));
      else arrows.push({ from: node, to: layers[0][0], isLoose: true, isAside: above > 0 });
    }
  });
  const closing = layers.flat().findLast((node) => waitsFor(layers[0][0], node));
  if (closing) arrows.push({ from: layers[0][0], to: closing, isAside: true });
  // That arrow comes in from the right, and must not cross other boxes.
  for (const layer of layers) layer.sort((a, b) => (a === closing) - (b === closing));
  return arrows;
}

function drawArrows(canvas, frame, arrows) {
  const origin = frame.getBoundingClientRect();
  const boxOf = ({ box }) => {
    const { left, top, width, height } = box.getBoundingClientRect();
    return { x: left - origin.left, y: top - origin.top, width, height };
  };
  const rightmost = Math.max(
    ...arrows
      .flatMap(({ from, to }) => [from, to])
      .map(boxOf)
      .map((b) => b.x + b.width),
  );
  const draw = ({ from, to, isAside, isLoose }) => {
    const [a, b] = [boxOf(from), boxOf(to)];
    let line, head;
    if (isAside) {
      const spread = from === to ? 10 : 0;
      const [x, y] = [b.x + b.width + 2, b.y + b.height / 2 + spread];
      line = `M${a.x + a.width} ${a.y + a.height / 2 - spread}H${rightmost + 24}V${y}H${x + 6}`;
      head = `M${x} ${y}l9 -5v10z`;
    } else {
      const [startX, y] = [a.x + a.width / 2, b.y + b.height + 2];
      const x =
        b.x +
        b.width / 2 +
        Math.max(-0.4, Math.min(0.4, (startX - b.x) / b.width / 4 - 1 / 8)) * b.width;
      const middle = (a.y + y + 8) / 2;
      line = `M${startX} ${a.y}C${startX} ${middle} ${x} ${middle} ${x} ${y + 8}`;
      head = `M${x} ${y}l-5 9h10z`;
    }
    return [
      svg("path", { d: line, class: isLoose ? "line loose" : "line" }),
      svg("path", { d: head, class: "head" }),
    ];
  };
  canvas.replaceChildren(...arrows.flatMap(draw));
}

function drawWaitsOf(finding) {
  const layers = findLayers(finding);
  const arrows = findArrows(layers);
  if (!arrows.length) return null;
  const drawNode = (node) =>
    (node.box = el(
      `.node.${node.isCause ? "cause" : ""}.${node.isRest ? "rest" : ""}`,
      node.ranks.length ? labelWithBlame(node.ranks) : el("b", "No rank is blamed"),
      node.lines.filter(Boolean).map((line, index) => el(index ? "p.dim" : "p", line)),
    ));
  const canvas = svg("svg", { "aria-hidden": true });
  const frame = el(
    ".graph",
    canvas,
    layers.map((layer) => el(".layer", layer.map(drawNode))),
  );
  new ResizeObserver(() => drawArrows(canvas, frame, arrows)).observe(frame);
  return frame;
}

function drawWaits() {
  const graphs = perFinding(drawWaitsOf);
  if (!graphs.length)
    return data.findings.length
      ? omit("no wait graph", "No rank is seen stuck behind a cause.")
      : null;
  return section("waits", "Who waits for whom", "An arrow points at what is waited for.", graphs);
}
