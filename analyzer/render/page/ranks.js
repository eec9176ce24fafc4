// Sets of ranks, and what is known of each.

function expand(runs) {
  const numbers = [];
  for (const run of runs) {
    const [first, length, step] = Array.isArray(run) ? run : [run, 1, 0];
    for (let i = 0; i < length; i++) numbers.push(first + i * step);
  }
  return numbers;
}

function tidy(ranks) {
  return [...new Set(ranks)].sort((a, b) => a - b);
}

// "0-3,8-62/2" for a tidy set, as the text report writes it.
function sayNumbers(ranks, longest = 32) {
  let text = "";
  for (let at = 0; at < ranks.length; ) {
    if (text.length > longest)
      return `${text} and ${(ranks.length - at).toLocaleString("en-US")} more`;
    const step = ranks[at + 1] - ranks[at];
    let length = 1;
    while (at + length < ranks.length && ranks[at + length] - ranks[at + length - 1] === step)
      length++;
    if (length < (step === 1 ? 3 : 5)) length = 1;
    text += `${at ? "," : ""}${ranks[at]}`;
    at += length;
    if (length > 1) text += `-${ranks[at - 1]}${step > 1 ? `/${step}` : ""}`;
  }
  return text;
}

function sayRanks(ranks) {
  return `${ranks.length === 1 ? "rank" : "ranks"} ${sayNumbers(ranks)}`;
}

// With their number, once that is not plain at a glance.
function rankLabel(ranks, longest = 32) {
  if (ranks.length <= 8) return el("span", el("b", sayRanks(ranks)));
  return el(
    "span",
    el("b", count(ranks.length, "rank")),
    " ",
    el("span.dim.numbers", sayNumbers(ranks, longest)),
  );
}

function sayAge(tenths) {
  const seconds = tenths / 10;
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const columns = {};
for (const name of ["host", "status", "group", "pid", "gpu", "tenths"]) {
  columns[name] = expand(data.map[name]);
}
const allRanks = columns.status.map((_, rank) => rank);
const culprits = new Set(expand(data.culprits));

const statusOf = (rank) => data.map.statuses[columns.status[rank]];
const hostOf = (rank) => data.map.hosts[columns.host[rank]];
const hasCulprit = (ranks) => ranks.some((rank) => culprits.has(rank));

// Where only some are to blame, it says which, so that it never seems to blame the others.
function labelWithBlame(ranks) {
  const label = rankLabel(ranks, 12);
  const blamed = ranks.filter((rank) => culprits.has(rank));
  if (blamed.length === ranks.length) return el("p", label, " ", causeTag());
  return el(
    "p",
    label,
    blamed.length > 0 && el("span.among", `among them the cause, ${sayRanks(blamed)}`),
  );
}

function describeRank(rank) {
  const { group, pid, gpu, tenths } = columns;
  const place = [
    hostOf(rank),
    pid[rank] >= 0 && `pid ${pid[rank]}`,
    gpu[rank] >= 0 && `GPU ${gpu[rank]}`,
  ];
  const on = group[rank] >= 0 ? ` on ${data.map.groups[group[rank]]}` : "";
  const age = tenths[rank] >= 0 ? ` for ${sayAge(tenths[rank])}` : "";
  return `${[`rank ${rank}`, ...place].filter(Boolean).join(", ")}: ${statusOf(rank).text}${on}${age}`;
}
