// Ranks by host and state. A large job gets one tile per host, and rows for the hosts of note.

const GLYPHS = {
  unseen: "?",
  dead: "×",
  frozen: "*",
  exited: "↓",
  outside: "○",
  queued: "≡",
  waiting: "•",
  working: "»",
};
const RANKS_PER_ROW = 16;
const MAX_ROWS = 24;
const NOTABLE_ROWS = 4;

// Ranks that wait elsewhere than most do get a sign of their own, since they lead to the cause.
function findUsualWait() {
  const waiting = allRanks.filter((rank) => statusOf(rank).state === "waiting");
  const crowds = groupBy(waiting, (rank) => columns.status[rank]).sort(
    (a, b) => b.length - a.length,
  );
  return columns.status[crowds[0]?.[0]];
}

const usualWait = findUsualWait();

function markOf(selector, rank, ...children) {
  const { state } = statusOf(rank);
  const cause = culprits.has(rank);
  const apart = state === "waiting" && columns.status[rank] !== usualWait;
  const glyph = el("i", cause ? "!" : "", apart ? "◆" : GLYPHS[state]);
  return el(
    `${selector}.mark.${state}.${apart ? "apart" : ""}.${cause ? "cause" : ""}`,
    glyph,
    children,
  );
}

// Ranks that stand alike, causes first and then from the fewest to the most.
function findCrowds() {
  const crowds = groupBy(allRanks, (rank) => 2 * columns.status[rank] + culprits.has(rank));
  return crowds.sort((a, b) => culprits.has(b[0]) - culprits.has(a[0]) || a.length - b.length);
}

function drawLegend(crowds) {
  const MOST = 10;
  const byState = () => groupBy(crowds, ([rank]) => statusOf(rank).state + culprits.has(rank));
  const entries = crowds.length > MOST ? byState() : crowds.map((crowd) => [crowd]);
  const drawEntry = (alike) => {
    const largest = alike.at(-1)[0];
    const others = alike.length > 1 && ` and ${count(alike.length - 1, "other operation")}`;
    const words = el(
      "span",
      statusOf(largest).text,
      others,
      " ",
      culprits.has(largest) && causeTag(),
    );
    return el("li", markOf("span", largest), words, rankLabel(tidy(alike.flat())));
  };
  return el("ul.legend", entries.map(drawEntry));
}

function findRows() {
  const rows = [];
  for (const ranks of groupBy(allRanks, (rank) => columns.host[rank])) {
    const size = ranks.length > RANKS_PER_ROW ? RANKS_PER_ROW / 2 : RANKS_PER_ROW;
    for (let at = 0; at < ranks.length; at += size) rows.push(ranks.slice(at, at + size));
  }
  return rows.sort((a, b) => a[0] - b[0]);
}

function nameOfRow(ranks) {
  return hostOf(ranks[0]) ?? (data.map.hosts.length ? "host unknown" : sayRanks(ranks));
}

class RankMap {
  constructor() {
    this.crowds = findCrowds();
    this.rows = findRows();
    this.rarity = new Int32Array(allRanks.length);
    this.crowds.forEach((crowd, place) => crowd.forEach((rank) => (this.rarity[rank] = place)));
    this.list = el(".host-rows");
    this.list.style.setProperty("--digits", String(allRanks.length - 1).length);
    this.caption = el("p.dim");
    this.detail = withAttributes(el("p.detail"), { role: "status" });
    this.isLarge = this.rows.length > MAX_ROWS;
  }

  mostTelling(ranks) {
    return ranks.reduce((best, rank) => (this.rarity[rank] < this.rarity[best] ? rank : best));
  }

  select(rank) {
    this.detail.textContent = describeRank(rank);
    for (const chip of this.list.querySelectorAll("button")) {
      chip.setAttribute("aria-pressed", Number(chip.value) === rank);
    }
  }

  drawChip(rank) {
    const title = describeRank(rank);
    const chip = markOf("button.chip", rank, rank);
    chip.addEventListener("click", () => this.select(rank));
    return withAttributes(chip, { value: rank, title, "aria-label": title });
  }

  showRows(rows, caption, selected) {
    const drawRow = (ranks) =>
      el(
        ".host-row",
        el(`span.host.${hasCulprit(ranks) ? "blamed" : ""}`, nameOfRow(ranks)),
        el(
          ".chips",
          ranks.map((rank) => this.drawChip(rank)),
        ),
      );
    this.list.replaceChildren(...rows.map(drawRow));
    this.caption.textContent = caption;
    this.select(selected ?? this.mostTelling(rows.flat()));
  }

  showNotable() {
    if (!this.isLarge) return this.showRows(this.rows, "");
    const scored = this.rows.map((ranks) => [this.rarity[this.mostTelling(ranks)], ranks]);
    const rows = scored.sort((a, b) => a[0] - b[0]).map(([, ranks]) => ranks);
    this.showRows(
      rows.slice(0, NOTABLE_ROWS),
      "Causes and the rarest states first. Select a tile to see others.",
    );
  }

  search(query) {
    if (!query) return this.showNotable();
    const isRank = /^\d+$/.test(query) && Number(query) < allRanks.length;
    const matches = (ranks) =>
      isRank ? ranks.includes(Number(query)) : hostOf(ranks[0])?.toLowerCase().includes(query);
    const rows = this.rows.filter(matches);
    const caption = rows.length > MAX_ROWS ? `The first ${MAX_ROWS} that match.` : "";
    if (rows.length)
      return this.showRows(rows.slice(0, MAX_ROWS), caption, isRank ? Number(query) : null);
    this.list.replaceChildren();
    this.caption.textContent = "";
    this.detail.textContent = "No rank or host matches.";
  }

  drawTile(rows) {
    const ranks = rows.flat();
    const rank = this.mostTelling(ranks);
    const names =
      rows.length > 1 ? `${nameOfRow(rows[0])} to ${nameOfRow(rows.at(-1))}` : nameOfRow(ranks);
    const tile = markOf("span.tile", rank);
    if (culprits.has(rank)) tile.firstChild.textContent = "!";
    tile.addEventListener("click", () => this.showRows(rows, ""));
    return withAttributes(tile, { title: `${names}\n${describeRank(rank)}` });
  }

  // Lines and tiles hold powers of two, so that a job's regular layout shows as a pattern.
  drawOverview() {
    const perLine = innerWidth < 620 ? 16 : innerWidth < 1000 ? 32 : 64;
    const perTile = 2 ** Math.max(0, Math.ceil(Math.log2(this.rows.length / (perLine * 16))));
    const grid = el(".tiles");
    grid.style.setProperty("--per-line", perLine);
    for (let at = 0; at < this.rows.length; at += perTile) {
      if (at % (perLine * perTile) === 0) grid.append(el("span.axis", this.rows[at][0]));
      grid.append(this.drawTile(this.rows.slice(at, at + perTile)));
    }
    const byHost = this.rows.length <= 1.1 * data.map.hosts.length;
    const unit = byHost ? count(perTile, "host") : count(perTile * this.rows[0].length, "rank");
    const key = `A tile is ${unit}, and shows a cause if it has one, else its rarest state. Lines begin with their first rank.`;
    return [el("p.dim", key), grid];
  }

  drawSearch() {
    const label = "Find a rank or host";
    const input = withAttributes(el("input"), {
      type: "search",
      placeholder: label,
      "aria-label": label,
    });
    input.addEventListener("input", () => this.search(input.value.trim().toLowerCase()));
    return input;
  }
}

function drawMap() {
  const map = new RankMap();
  if (!data.map.hosts.length) omit("no hosts", "This evidence does not name the ranks' hosts.");
  map.showNotable();
  return section(
    "ranks",
    "Ranks",
    null,
    drawLegend(map.crowds),
    map.isLarge && [map.drawOverview(), el(".finder", map.drawSearch(), map.caption)],
    map.list,
    map.detail,
  );
}
