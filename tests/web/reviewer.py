"""A person at the review page, who waits for what they act on to be shown."""

import numpy as np

_AT_REST = """() => document.body.dataset.ready === "true"
  && document.getElementById("map").getAttribute("aria-busy") === "false"
  && document.getElementById("saved").dataset.state !== "saving"
"""
COLOUR_IN_MIDDLE = """(down = 0) => {
  const canvas = [...document.querySelectorAll("#map .imagery canvas")].at(-1);
  const [x, y] = [canvas.width / 2, canvas.height / 2 + down];
  return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3);
}"""
_TWO_CLICKS = """async (button, [count, gap]) => {
  const click = (detail, time) => Object.defineProperty(
    new MouseEvent("click", { detail, bubbles: true }), "timeStamp", { value: time });
  const start = performance.now() + (gap ? 60_000 : 0); // a minute on, anything is on screen
  button.dispatchEvent(click(1, start));
  while (document.body.dataset.ready !== "true") await new Promise(requestAnimationFrame);
  if (button.isConnected) button.dispatchEvent(click(count, gap ? start + gap : performance.now()));
}"""
_ROOM = 1.08


class Reviewer:
    def __init__(self, page):
        self.page = page
        self.rest()

    def rest(self):
        """Wait until the page has stored all and shows all."""
        self.page.evaluate("() => new Promise(requestAnimationFrame)")
        self.page.wait_for_selector("#saved", state="attached")
        for _ in range(600):  # the page's policy forbids Playwright's own polling of a function
            if self.page.evaluate(_AT_REST):
                return
            self.page.wait_for_timeout(50)
        raise TimeoutError("the page never came to rest")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.rest()

    def click(self, *selectors, **options):
        for selector in selectors:
            self.page.click(selector, **options)
            self.rest()

    def double_click(self, selector, delay=120):
        button = self.page.locator(selector).first
        if self.page.context.browser.browser_type.name == "chromium":
            button.dblclick(delay=delay, force=True)
        else:  # Firefox's driver sends a double click as two single clicks
            button.evaluate(_TWO_CLICKS, [2, 0])
        self.rest()

    def double_tap(self, selector):
        """Click twice in 150 ms with no count, as some touch screens do, on a very quick page."""
        self.page.locator(selector).evaluate(_TWO_CLICKS, [1, 150])
        self.rest()

    def look_through(self):
        """Wait until the open plot or grid has been on screen long enough to be searched."""
        self.page.wait_for_selector("body[data-whole-ready=true]", state="attached")

    def finish(self):
        self.look_through()
        self.press("Enter")

    def find(self, text):
        self.page.fill("#find", text)
        self.press("Enter")

    def text(self, selector):
        return " ".join(self.page.inner_text(selector).split())

    def has(self, selector):
        return self.page.locator(selector).count() > 0

    @property
    def tree(self):
        return self.text("#tree-id") if self.has("#tree-id") else None

    def colour(self):
        """Return the imagery's colour in the middle of the map."""
        return self.page.evaluate(COLOUR_IN_MIDDLE)

    def place(self, point, shown=(50, 50)):
        """Return the screen position of a point, measured from the top left of what is shown."""
        frame = self.page.locator("#map").bounding_box()
        size = np.array([frame["width"], frame["height"]])
        scale = (size / shown).min() / _ROOM
        offset = (np.array(point) - np.divide(shown, 2)) * scale
        return ((frame["x"], frame["y"]) + size / 2 + offset).tolist()

    def drag(self, start, end, shown=(50, 50), release=True):
        self.page.mouse.move(*self.place(start, shown))
        self.page.mouse.down()
        self.page.mouse.move(*self.place(end, shown), steps=3)
        if release:
            self.page.mouse.up()
            self.rest()

    def point_at(self, point, shown=(50, 50)):
        self.page.wait_for_timeout(320)  # or it would be a double click
        self.page.mouse.click(*self.place(point, shown))
        self.rest()

    def open_plot(self, east, south):
        """Open the plot at a point of the test forest, by clicking it on the whole map."""
        self.click("[data-mode=plots]", "#whole")
        self.point_at((east, south), (200, 200))
