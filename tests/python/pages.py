"""Finding and working the parts of the viewer's pages."""

from urllib.parse import parse_qs, urlsplit


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, level=2))


def traces(plot):
    plot.scroll_into_view_if_needed()
    plot.locator(".trace").first.wait_for(state="attached")
    return plot.evaluate("plot => plot.data")


def hover_span(page, row, part=0.5):
    """Points at a row of the first lane, `part` of the way across."""
    canvas = page.locator(".timeline[aria-busy=false]")
    width = canvas.bounding_box()["width"]
    canvas.hover(position={"x": 84 + (width - 84) * part, "y": 38 + 19 * row})
    return page.get_by_role("tooltip")


def parameters(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def tab(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def point_in(plot, across, down=0.5):
    """The place on the screen that is these parts of the way across and down a plot."""
    traces(plot)
    box = plot.locator(".nsewdrag").bounding_box()
    return box["x"] + box["width"] * across, box["y"] + box["height"] * down


def drag_across(page, plot, start, end):
    page.mouse.move(*point_in(plot, start))
    page.mouse.down()
    page.mouse.move(*point_in(plot, end), steps=3)
    page.mouse.up()


def x_range(plot):
    return plot.evaluate("plot => plot.layout.xaxis.range")


def wait_for_xs(page, plot, xs):
    script = "([plot, xs]) => String(plot.data?.[0].x) === String(xs)"
    page.wait_for_function(script, arg=[plot.element_handle(), list(xs)])
