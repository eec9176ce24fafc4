// Puts the page together, the verdict first.

// The picture that shows such a fault best follows the verdict. For the others that is the map.
const LEADING_PICTURES = {
  mismatch: "operations",
  config_skew: "operations",
  straggler: "operations",
  deadlock: "waits",
};

function drawPage() {
  const text = document.getElementById("text");
  const drawn = [drawMap(), drawWaits(), drawOperations(), drawStacks(), drawChannels()];
  const lead = stalledLinks.length ? "channels" : LEADING_PICTURES[data.findings[0]?.kind];
  const pictures = drawn.filter(Boolean).sort((a, b) => (b.id === lead) - (a.id === lead));
  const hosts = data.map.hosts.length > 0 && count(data.map.hosts.length, "host");
  const about = [count(allRanks.length, "rank"), hosts, data.date].filter(Boolean).join(" · ");
  const header = el("header", el("b", "Hangar"), el("span.dim", about), copyButton(text));
  const footer = el(
    "footer.dim",
    `Written by Hangar ${data.version}. This page loads nothing and sends nothing.`,
  );
  // The evidence comes last, since it takes the plain text off the screen.
  document.body.prepend(el("main", header, drawVerdict(), pictures, drawEvidence(text), footer));
}

drawPage();
