// The links on which data has stopped, and the transfers that are under way.

const FATES_OF_A_STEP = {
  recv: "is ready, and the sender has seen no buffer for it",
  send: "was sent, and never got through",
  done: "is done at the sender, and never arrived",
};

// Between GPUs there is no proxy, and NCCL's counters say less.
const FATES_ON_A_PEER_LINK = {
  recv: "is not acknowledged",
  send: "is due, and has not arrived",
  done: "was sent, and never arrived",
};

function fateOf(link) {
  const { rule } = data.findings.find((finding) => finding.links?.includes(link));
  const onPeerLink = rule === "peer_link" || rule === "stall_at_gpu";
  return (onPeerLink ? FATES_ON_A_PEER_LINK : FATES_OF_A_STEP)[link.stage];
}

function stepBar(through, steps) {
  const filled = el("span");
  filled.style.width = `${Math.min(100, (100 * through) / Math.max(1, steps))}%`;
  return el("span.steps", el("span.bar", filled), `${through} of ${steps}`);
}

function drawLink(channels) {
  const SHOWN = 4;
  const [link] = channels;
  const end = (rank, host) => el(".end", el("b", `rank ${rank}`), el("p.dim", host));
  const drawChannel = (each) =>
    el(
      "li",
      el("span", `channel ${each.channel}`),
      stepBar(each.step - 1, each.steps),
      el("span.dim", `step ${each.step} ${fateOf(each)}`),
    );
  const list = (some) => el("ul.link-channels", some.map(drawChannel));
  return el(
    ".link",
    el(
      ".ends",
      end(link.sender, link.sender_host),
      el(".wire", el("span", "× stalled")),
      end(link.receiver, link.receiver_host),
    ),
    list(channels.slice(0, SHOWN)),
    channels.length > SHOWN &&
      fold(count(channels.length - SHOWN, "more channel"), list(channels.slice(SHOWN))),
  );
}

function drawTransfers() {
  const { rows, total } = data.transfers;
  const drawRow = (row) =>
    el(
      "tr",
      el("th", `rank ${row.rank} `, culprits.has(row.rank) && causeTag()),
      [
        row.peer,
        row.channel,
        stepBar(row.done, row.create),
        row.post,
        row.recv,
        row.send,
        row.awaits,
        row.still,
      ].map((cell) => el("td", cell)),
    );
  const heads = [
    "",
    "peer",
    "channel",
    "steps done",
    "post",
    "recv",
    "send",
    "waits for",
    "still for",
  ];
  const some = rows.length < total ? `${rows.length} of ` : "";
  return fold(
    `${some}${count(total, "transfer")} under way`,
    el(".transfers", table(heads, rows.map(drawRow))),
  );
}

const stalledLinks = data.findings.flatMap((finding) => finding.links ?? []);

function drawChannels() {
  const SHOWN = 4;
  if (!stalledLinks.length && !data.transfers.rows.length) {
    const reason = data.transfers.recorded
      ? "No transfer is under way. NVLink, PCIe and shared memory leave no such records."
      : "This evidence has no proxy records.";
    return omit("no channels", reason);
  }
  const links = groupBy(stalledLinks, (link) => `${link.sender} ${link.receiver}`).map(drawLink);
  return section(
    "channels",
    links.length ? "Stalled channels" : "Channels",
    !links.length &&
      "No link is found at fault. A transfer also stands still while its peer is absent or held up.",
    links.slice(0, SHOWN),
    links.length > SHOWN && fold(count(links.length - SHOWN, "more link"), links.slice(SHOWN)),
    data.transfers.rows.length > 0 && drawTransfers(),
  );
}
