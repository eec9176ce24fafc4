// Operations side by side. What differs from the largest innocent column is marked.

function drawCell(cell, usual, compared) {
  const isOdd = (part) => usual?.name && cell[part] && usual[part] && cell[part] !== usual[part];
  const part = (name, selector, prefix = "") =>
    cell[name] &&
    el(
      `span.${selector}`,
      prefix,
      compared.includes(name) && isOdd(name) ? el("mark", cell[name]) : cell[name],
    );
  if (!cell.name) {
    const isGap = compared.length > 0 && usual?.name && cell.absent === "not issued";
    return el("td.absent", isGap ? el("mark", cell.absent) : cell.absent);
  }
  const isOver = cell.state === "completed";
  return el(
    "td",
    el("p", part("name", "name"), part("group", "group", "on "), part("arguments", "arguments")),
    el(
      "p.dim",
      part("state", isOver ? "state" : "state.unfinished"),
      cell.late && el("span", el("mark", `${cell.late} late`)),
      part("plan", "plan"),
      part("site", "site"),
    ),
  );
}

// `comparedIn(row, column)` names the parts of a cell that are compared.
function drawComparison(comparison, comparedIn) {
  const heads = comparison.columns.map((column) => ({ ...column, ranks: expand(column.ranks) }));
  const usual = Math.max(
    0,
    heads.findIndex((column) => !column.cause),
  );
  const drawHead = ({ ranks, shown, cause }) => [
    rankLabel(ranks),
    " ",
    cause && causeTag(),
    ranks.length > 1 && el("p.dim", `shown: rank ${shown}`),
  ];
  const drawRow = (row) => {
    if (row.gap) {
      const note = withAttributes(el("td", `${count(row.gap, "operation")} in between`), {
        colspan: heads.length,
      });
      return el("tr.gap", el("th", "…"), note);
    }
    return el(
      row.mark || row.now ? "tr.focus" : "tr",
      el("th", row.label, row.mark && el("p", row.mark)),
      row.cells.map((cell, index) =>
        drawCell(cell, index === usual ? null : row.cells[usual], comparedIn(row, heads[index])),
      ),
    );
  };
  const shown = heads.reduce((sum, { ranks }) => sum + ranks.length, 0);
  return el(
    ".comparison",
    table(["", ...heads.map(drawHead)], comparison.rows.map(drawRow)),
    comparison.members > shown &&
      el(
        "p.dim",
        `Not shown: ${count(comparison.members - shown, "member")} with other calls or no evidence.`,
      ),
  );
}

function drawOperationsOf({ kind, lane, order }) {
  const views = [];
  if (lane) {
    const title = `${lane.pair ? "Sends and receives" : "Collectives"} on ${lane.group}, as NCCL pairs them`;
    const parts = lane.pair ? ["arguments"] : ["name", "arguments", "plan", "site"];
    const compared = (row) => (row.mark && kind === "gpu_stall" ? [...parts, "state"] : parts);
    views.push([title, el(".lane", drawComparison(lane, compared))]);
  }
  if (order) {
    const compared = (row, column) =>
      kind === "deadlock" && row.now && column.cause ? ["group", "arguments", "site"] : [];
    const view = [
      "Each rank's own calls, on all its communicators",
      el(".order", drawComparison(order, compared)),
    ];
    if (kind === "deadlock" || kind === "cuda_blocked") views.unshift(view);
    else views.push(view);
  }
  if (!views.length) return null;
  return el("", el("p.lead", views[0][0]), views[0][1], views[1] && fold(...views[1]));
}

function drawOperations() {
  const tables = data.findings.length
    ? perFinding(drawOperationsOf)
    : [drawOperationsOf(data)].filter(Boolean);
  if (!tables.length) return omit("no operations", "This evidence keeps no single operations.");
  return section("operations", "Operations side by side", null, tables);
}
