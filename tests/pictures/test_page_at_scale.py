"""The page of a large job stays small, and still leads to the one rank that matters."""

from evidence import PageTest


class LargeJobs(PageTest):
    def search(self, query):
        self.browser.each("input", f"(e.value = {query!r}, e.dispatchEvent(new Event('input')))")

    def test_one_stalled_rank_among_16384(self):
        self.show(self.generate(16384, "stall", 9157, pipeline=16, data=128, operations=16))
        self.assertLess(self.page.stat().st_size, 400_000)
        for width in 360, 1280:
            self.reopen(width=width)
            self.assertLess(len(self.browser.each("*", "0")), 5000)
            self.assertGreaterEqual(min(self.browser.each(".tile", "e.offsetWidth")), 12)
            (title,) = self.browser.each(".tile.cause", "e.title")
            self.assertIn("rank 9157, gpu01144", title)
            self.assertEqual(self.texts(".host")[0], "gpu01144")
            self.assertLessEqual(len(self.texts(".node")), 14)
            self.assertEqual(self.texts(".branch.cause > p"), ["rank 9157 CAUSE"])
        self.assertRegex(self.texts(".notice")[0], "^From 256 of 16,384 ranks")

        self.browser.each(".tile:last-child", "e.click()")
        self.assertEqual(self.texts(".host"), ["gpu02046", "gpu02047"])
        self.search("12345")
        self.assertRegex(self.texts(".detail")[0], "^rank 12345, gpu01543, ")
        self.search("GPU0000")
        self.assertEqual(self.texts(".host"), [f"gpu0000{digit}" for digit in range(10)])
        self.search("elsewhere")
        self.assertEqual(self.texts(".detail"), ["No rank or host matches."])
        self.assert_sound()

    def test_every_kind_of_generated_fault(self):
        faults = "none", "death", "mismatch", "ancient", "link", "cycle", "absence"
        for fault in faults:
            with self.subTest(fault):
                several = {} if fault == "cycle" else {"every": 101}
                job = self.generate(512, fault, 77, **several)
                report = self.show(job, width=360)
                hosts = {rank // 8 for rank in report["culprits"]}
                self.assertEqual(bool(hosts), fault != "none")
                self.assertEqual(bool(self.texts(".tile.cause")), bool(hosts))
                if fault != "absence":
                    self.assertEqual(len(self.texts(".tile.cause")), len(hosts))

    def test_a_stalled_link_holds_up_its_own_operation_first(self):
        self.show(self.generate(128, "link", 17, on="data"))
        self.assertEqual(self.texts(".layer:nth-of-type(1) b"), ["ranks 17,25"])
        self.assertRegex(
            self.texts(".layer")[1], "^ranks 1,9,33,41,49,57 in the same operation on [^ ]+$"
        )
        self.assertEqual(self.texts(".layer:nth-of-type(3) b"), ["120 ranks"])

    def test_stacks_come_from_the_ranks_that_are_asked_for(self):
        job = self.generate(512, "stall", 77)
        self.show(job, "--ranks", "all")
        self.assertEqual(self.texts(".notice"), [])
        self.assertIn("511 ranks", self.texts(".branch > p b"))
        self.show(job, "--ranks", "70-80/5,77")
        self.assertEqual(self.texts(".notice"), ["From 4 of 512 ranks, as chosen."])
        self.assertIn("ranks 70,75,80", self.texts(".branch > p b"))
