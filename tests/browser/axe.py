"""Judging a page that is open: by axe-core from npm, and by its width on a phone."""

import os
import subprocess

from scripts import services
from tests.support.requirements import skip_or_fail
from tests.support.waiting import eventually

PACKAGE = "axe-core@4.14.1"
DESKTOP = {"width": 1280, "height": 860}
PHONE = {"width": 375, "height": 740}
# The only rules whose verdicts can change with the colours, or with the width.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
WIDTH_RULES = ["scrollable-region-focusable", "button-name", "link-name", "label", "select-name"]

VIOLATIONS = """async rules => {
  // A colour that is still fading in would be measured half-way.
  document.getAnimations().forEach((animation) => animation.cancel());
  // Only serious and critical faults count, so the other rules need not run.
  const mild = axe._audit.rules.filter(({ impact }) => ["minor", "moderate"].includes(impact));
  const { violations } = await axe.run(document, {
    resultTypes: ["violations"],
    preload: false,
    rules: Object.fromEntries(mild.map(({ id }) => [id, { enabled: false }])),
    ...(rules && { runOnly: rules }),
  });
  return violations.map(({ id, nodes }) => {
    const places = nodes.slice(0, 3).map(({ target }) => target).join(", ");
    const cause = nodes[0].failureSummary.split("\\n")[1].trim();
    return `${id} (${nodes.length}) at ${places}. ${cause}`;
  });
}"""
WATCH_SCHEME = """scheme => {
  const query = matchMedia(`(prefers-color-scheme: ${scheme})`);
  const watcher = { query, isSet: query.matches };
  query.addEventListener("change", () => (watcher.isSet = true));
  return watcher;
}"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def axe_script():
    """The path of axe-core's script, which is fetched once."""

    def install(folder):
        programs = services.programs(services.NODE)
        env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        command = [programs / "npm", "install", "--prefix", folder, "--no-audit", PACKAGE]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        if result.returncode:
            raise services.Unavailable(f"npm install failed: {result.stderr[-1000:]}")

    try:
        return services.installed("npm", PACKAGE, install) / "node_modules/axe-core/axe.min.js"
    except services.Unavailable as error:
        skip_or_fail(str(error))


def set_colour_scheme(page, scheme):
    """Returns once the page's scripts have heard of it, which is before a later listener does."""
    watcher = page.evaluate_handle(WATCH_SCHEME, scheme)
    page.emulate_media(color_scheme=scheme)
    eventually(lambda: watcher.evaluate("watcher => watcher.isSet"))


def faults_of(page, script, take_screenshot=lambda view: None):
    """Look at the page in light and dark, and on a phone, without loading it again."""
    page.evaluate(script.read_text())
    faults = []
    for view, size, scheme, rules in [
        ("1280", DESKTOP, "light", None),
        ("1280-dark", DESKTOP, "dark", COLOUR_RULES),
        ("375", PHONE, "light", WIDTH_RULES),
    ]:
        page.set_viewport_size(size)
        set_colour_scheme(page, scheme)
        faults += [f"{view}: {found}" for found in page.evaluate(VIOLATIONS, rules)]
        if (excess := page.evaluate(OVERFLOW)) > 0:
            faults.append(f"{view}: the page is {excess} px too wide.")
        take_screenshot(view)
    page.set_viewport_size(DESKTOP)
    return faults
