"""What each picture of the page shows, as Chromium renders it."""

from evidence import FIXTURES, PYTORCH, PageTest

# For each arrow, the first lines of the boxes at its tail and at its tip.
ARROWS = """[...document.querySelectorAll(".graph .line")].map(line => {
  const origin = line.ownerSVGElement.getBoundingClientRect();
  return [0, line.getTotalLength()].map(along => {
    const point = line.getPointAtLength(along), x = point.x + origin.x, y = point.y + origin.y;
    return [...document.querySelectorAll(".node")].find(node => {
      const box = node.getBoundingClientRect();
      return x > box.left - 12 && x < box.right + 12 && y > box.top - 2 && y < box.bottom + 12;
    }).querySelector("b").innerText;
  }).join(" -> ");
}).sort()"""
# The contrast of every text with the nearest background behind it.
LOWEST_CONTRAST = """(() => {
  const luminance = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(part => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour.startsWith("rgba") ? behind(e.parentElement) : colour;
  };
  const worded = [...document.querySelectorAll("main *")].filter(
    e => [...e.childNodes].some(node => node.nodeType === Node.TEXT_NODE));
  return Math.min(...worded.map(e => {
    const ratio = luminance(getComputedStyle(e).color) / luminance(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


class Page(PageTest):
    def test_the_map_places_ranks_on_their_hosts(self):
        def two_hosts(rank, dump):
            dump["process"]["host"] = dump["environment"]["NCCL_HOSTID"] = f"node{rank % 2}"

        self.show(self.copy(FIXTURES / "mesh_cascade", two_hosts))
        self.assertEqual(self.texts(".host-row"), ["node0 •0 •2 ◆4 •6", "node1 •1 •3 !○5 •7"])
        self.assertRegex(self.texts(".detail")[0], r"^rank 5, node1, pid \d+, GPU 0: outside NCCL")
        self.browser.each(".chip[value='4']", "e.click()")
        self.assertIn("waiting in AllReduce #5 on {4,5} for 10 s", self.texts(".detail")[0])

    def test_each_state_has_a_sign_of_its_own(self):
        signs = {}
        for name in "two_causes", "frozen", "uneven_data", "straggler", "first_rank_never_starts":
            self.show(FIXTURES / name)
            signs |= self.browser.each(
                ".chip:not(.apart)", "[e.classList[2], e.firstChild.innerText.at(-1)]"
            )
        self.show(self.copy(FIXTURES / "dataloader_stall", without=[2]))
        signs |= self.browser.each(".chip.unseen", "['unseen', e.firstChild.innerText.at(-1)]")
        states = {"unseen", "dead", "frozen", "exited", "outside", "queued", "waiting", "working"}
        self.assertEqual(set(signs), states)
        self.assertEqual(len(set(signs.values())), len(states))

    def test_ranks_that_were_killed_with_the_job_are_shown_where_they_waited(self):
        self.show(FIXTURES / "killed")
        expected = ["!× dead CAUSE rank 3", "• waiting in AllReduce #4 ranks 0-2"]
        drawn = self.browser.each(".legend li", "[...e.children].map(c => c.innerText).join(' ')")
        self.assertEqual(drawn, expected)

    def test_arrows_lead_to_the_cause(self):
        for width in 1280, 360:
            self.show(FIXTURES / "mesh_cascade", width=width)
            expected = ["rank 4 -> rank 5", "ranks 0,2,6 -> rank 4", "ranks 1,3,7 -> rank 5"]
            self.assertEqual(self.browser.evaluate(ARROWS), expected)
            self.assertEqual(self.texts(".node.cause"), ["rank 5 CAUSE outside NCCL on vm (node5)"])

    def test_a_deadlock_is_a_cycle(self):
        self.show(FIXTURES / "cross_communicator_order")
        self.assertEqual(self.sections()[1], "waits")
        expected = ["rank 3 -> ranks 0-2", "ranks 0-2 -> rank 3"]
        self.assertEqual(self.browser.evaluate(ARROWS), expected)
        self.assertEqual(self.texts(".node.cause b"), ["rank 3"])
        self.assertEqual(self.texts(".order mark"), ["comm 914a {0-3}"])

    def test_only_what_differs_is_marked(self):
        for evidence in FIXTURES / "count_mismatch", PYTORCH / "count_mismatch/pickle":
            self.show(evidence)
            self.assertEqual(self.sections()[1], "operations")
            self.assertEqual(self.texts(".lane thead b"), ["rank 3", "ranks 0-2"])
            self.assertEqual(self.texts(".lane .focus th"), ["#4 diverges"])
            (marked,) = self.texts(".lane mark")
            self.assertRegex(marked, "^64 Ki x float32")

    def test_a_skip_is_shown_where_it_began_and_where_it_stopped_the_job(self):
        self.show(FIXTURES / "skipped_look_alike")
        rows = "#5, #6, #7, #8 out of step, #9, #10, …, #14, #15 stops here"
        self.assertEqual(", ".join(self.texts(".lane tbody th")), rows)
        expected = ["more_scenarios.py:198 in skipped_look_alike", "not issued"]
        self.assertEqual(self.texts(".lane .focus mark"), expected)

    def test_a_send_stands_beside_its_receive(self):
        self.show(FIXTURES / "link_dies_under_a_send")
        self.assertEqual(
            self.texts(".lane .focus .name"), ["Send #2 to rank 1", "Recv #2 from rank 0"]
        )

    def test_a_straggler_is_shown_late(self):
        self.show(FIXTURES / "straggler")
        self.assertRegex(self.texts(".lane .focus td:first-of-type mark")[0], r"^\d+ ms late$")
        self.assertEqual(self.texts(".lane .focus td:last-of-type mark"), [])

    def test_stacks_fork_where_ranks_part(self):
        self.show(FIXTURES / "mesh_cascade")
        self.assertEqual(self.texts("#stacks > .forks > .branch > p"), ["ranks 0-7"])
        self.assertEqual(self.texts("#stacks")[0].count("run_rank"), 1)
        (cause,) = self.texts(".branch.cause")
        self.assertRegex(
            cause, r"^rank 5 CAUSE mesh_cascade\S+:194 load_next_batch\S+:37 clock_nanosleep"
        )

    def test_stacks_lead_when_they_fork_at_the_cause(self):
        self.show(FIXTURES / "dataloader_stall")
        self.assertEqual(self.sections()[:2], ["verdict", "stacks"])
        own = self.texts(".branch.cause .own")
        self.assertEqual(
            own[1:], ["dataloader_stallscenarios.py:65", "load_next_batchscenarios.py:37"]
        )
        colours = self.browser.each(".branch.cause li", "getComputedStyle(e).backgroundColor")
        self.assertNotEqual(colours[0], colours[-1])

    def test_a_stack_goes_on_into_the_worker_that_is_blocked(self):
        def add_workers(rank, dump):
            if rank != 2:
                return
            idle = {"file": "/lib/python3.12/multiprocessing/queues.py", "function": "get"}
            reading = {"file": "/job/data.py", "line": 17, "function": "__getitem__"}
            waiting = {"file": "/torch/utils/data/dataloader.py", "function": "_try_get_data"}
            dump["inspection"]["threads"][0]["python"].insert(0, waiting | {"framework": True})
            dump["inspection"]["children"] = [
                {"pid": 7, "name": "worker", "python": [idle | {"framework": True}]},
                {"pid": 8, "name": "worker", "python": [reading]},
            ]

        self.show(self.copy(FIXTURES / "dataloader_stall", add_workers))
        self.assertEqual(self.texts(".branch.cause .child"), ["waits for its childworker"])
        self.assertEqual(self.texts(".branch.cause .own")[-1], "__getitem__data.py:17")

    def test_what_the_job_got_over_is_listed_with_its_stack(self):
        def add_stall(rank, dump):
            process = dump["process"]
            span = {"began_us": process["started_us"], "ended_us": process["progress_us"]}
            stall = {"kind": "stall", "file": "a.py", "line": 7, "stack": "read <b> (a.py:7)"}
            dump["incidents"] = [{"id": 1} | span | (stall if rank == 1 else {"kind": "wait"})]

        evidence = self.copy(FIXTURES / "healthy", add_stall)
        (incident,) = self.report(evidence)["incidents"]
        self.show(evidence)
        self.browser.each("#incidents details", "e.open = true")
        self.assertIn(incident["summary"], self.texts("#incidents dd")[0])
        self.assertEqual(self.texts("#incidents li"), ["read <b> (a.py:7)"])
        trace = self.analyze(evidence, "--trace", "-").stdout
        self.assertIn(incident["summary"], trace)

    def test_a_stack_that_the_cause_shares_does_not_blame_the_others(self):
        self.show(FIXTURES / "stuck_compute_kernel")
        self.assertEqual(self.texts("#stacks .tag"), [])
        self.assertEqual(self.texts("#stacks .among"), ["among them the cause, rank 1"])

    def test_stalled_channels_follow_the_verdict(self):
        self.show(FIXTURES / "link_dies_under_a_send")
        self.assertEqual(self.sections()[1], "channels")
        self.assertEqual(self.texts(".end"), ["rank 0 vm (node0)", "rank 1 vm (node1)"])
        self.assertEqual(self.texts(".link .steps"), ["5 of 256"] * 2)
        self.assertEqual(self.texts(".hosts"), ["vm"])
        self.browser.each("#channels details", "e.open = true")
        self.assertRegex(
            self.texts(".transfers tbody tr")[0], "^rank 0 CAUSE to rank 1 0 .* network"
        )

    def test_a_step_on_a_peer_link_is_said_to_be_sent_only_if_it_was(self):
        for name, fate in ("cut", "was sent"), ("cut_in_a_large_all_to_all", "is due"):
            self.show(FIXTURES / f"peer_link_{name}")
            self.assertIn(f"step 1 {fate}, and", self.texts(".link-channels li")[0])

    def test_what_the_evidence_cannot_show_is_explained(self):
        self.show(PYTORCH / "dataloader_stall/pickle")
        self.assertEqual(self.sections(), ["verdict", "ranks", "waits", "operations", "evidence"])
        self.assertRegex(
            self.texts("#evidence")[0], "Flight Recorder dumps.* no hosts .* no stacks"
        )

    def test_both_themes_are_legible(self):
        for name in "two_causes", "skipped_look_alike", "link_black_hole", "straggler", "healthy":
            self.show(FIXTURES / name)
            backgrounds = set()
            for theme in "light", "dark":
                self.reopen(theme=theme)
                backgrounds.update(self.browser.each("body", "getComputedStyle(e).backgroundColor"))
                self.assertGreaterEqual(self.browser.evaluate(LOWEST_CONTRAST), 4.5, (name, theme))
            self.assertEqual(len(backgrounds), 2)

    def test_without_scripts_it_is_the_text_report(self):
        self.show(FIXTURES / "mesh_cascade")
        self.browser.open(self.page, scripts=False)
        text = self.analyze(FIXTURES / "mesh_cascade").stdout
        self.assertEqual(self.browser.each("body", "e.innerText"), [text])

    def test_the_report_can_be_copied(self):
        self.show(FIXTURES / "mesh_cascade")
        text = self.analyze(FIXTURES / "mesh_cascade").stdout
        click = "document.querySelector('header button').click()"
        accept = f"new Promise(take => {{ navigator.clipboard.writeText = take; {click} }})"
        self.assertEqual(self.browser.evaluate(accept), text)
        self.browser.evaluate(f"navigator.clipboard.writeText = () => Promise.reject(); {click}")
        self.assertEqual(self.browser.evaluate("String(getSelection())").strip(), text.strip())

    def test_the_policy_stops_a_script_that_is_not_ours(self):
        self.show(FIXTURES / "healthy")
        planted = "<script>window.ran = true</script></body>"
        self.page.write_text(self.page.read_text().replace("</body>", planted))
        self.browser.open(self.page)
        self.assertIsNone(self.browser.evaluate("window.ran"))
        self.assertIn("Content Security Policy", str(self.browser.complaints()))
