import os

import pytest
from http_peers import HOSTILE_IDS, TOKEN, ask
from programs import program
from rating_streams import give, stream
from rig import eventually
from selenium import webdriver
from selenium.webdriver import ActionChains

from gingham.pipelines.kinds import build
from gingham.schemas.counts import CountsSettings
from gingham.schemas.ratings import RatingsSettings
from gingham.web.dashboard import report

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1400"
)
IMAGE, SCRIPT, LINK = HOSTILE_IDS[2:5]


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.get(url)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.textContent ?? ''", selector)

    def shows(self, selector, words):
        eventually(lambda: words in self.text(selector), 30)

    def point_at(self, element, x=0, y=0):
        return ActionChains(self.driver, duration=0).move_to_element_with_offset(element, x, y)

    def check_unharmed(self):
        assert self.run("return window.hacked") is None
        assert not self.all("main img, main a, main script")
        assert self.driver.get_log("browser") == []  # which would hold any error, or any blocked load


@pytest.fixture(scope="module")
def page():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser", "google-chrome")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield Page(driver)


def signed_in(worker):
    return worker.url.replace("://", f"://anyone:{TOKEN}@")


def open_report(page, folder, settings, events):
    pipeline = give(build("replayed", settings), events)
    pipeline.finish()
    (folder / "report.html").write_bytes(report(pipeline).encode())
    page.open((folder / "report.html").as_uri())
    page.shows("#state", "A report")


def check_counts(page):
    page.shows("#explanation", f"row {IMAGE}")
    for name in HOSTILE_IDS:
        assert name in page.text("#members")
    assert {"events", "forecast", "R0", "C1", "π"} <= set(
        page.run("return byId('timeline').data.map(t => t.name)")
    )
    (cells,) = page.all("#heat-map .nsewdrag")
    labels = set()
    for row in range(len(HOSTILE_IDS)):
        page.point_at(cells, 5, int((row - 3.5) / 8 * cells.rect["height"])).pause(0.1).perform()
        labels.add(page.text("#heat-map .hovertext").split(" × ")[0])
    assert {IMAGE, SCRIPT, LINK} <= labels
    page.check_unharmed()


def look_up(page, user):
    (field,) = page.all("#user")
    field.clear()
    field.send_keys(f"{user}\n")


def test_the_live_page_shows_hostile_counts_as_text(page, site):
    page.open(f"{signed_in(site.standby)}/#counts")
    check_counts(page)
    assert "onerror" in page.text("#rejections")
    assert "Lag, in messages0" in page.text("#figures")


def test_the_live_page_looks_users_up_and_follows_the_stream(page, site):
    page.open(signed_in(site.standby))
    page.shows("#user-answer", "Latest ratings")
    look_up(page, LINK)
    page.shows("#user-answer", f"{SCRIPT}!")
    look_up(page, "..")
    page.shows("#user-answer", "Unknown user")
    ask(site.owner, "/v1/ratings/events", "POST", {"user": "<b>late</b>", "item": "i1", "rating": 3})
    page.shows("#active-users", "<b>late</b>")
    page.all("nav a")[2].click()
    page.shows("nav [aria-current]", "shop")
    page.check_unharmed()


def test_a_page_of_another_origin_cannot_post_even_once_the_user_has_signed_in(page, site):
    post = """const [url, body, done] = arguments;
        fetch(url, {method: "POST", mode: "no-cors", credentials: "include", body}).finally(done)"""
    target = f"{site.owner.url}/v1/ratings/events?wait=true"
    page.open(signed_in(site.owner))
    page.driver.execute_async_script(post, target, '{"user": "own page", "item": "i1", "rating": 1}')
    page.open(site.webhook.url)
    page.driver.execute_async_script(post, target, '{"user": "other page", "item": "i1", "rating": 1}')
    assert ask(site.owner, "/v1/ratings/users/own%20page/ratings").json["items"]
    assert not ask(site.owner, "/v1/ratings/users/other%20page/ratings").json["items"]
    assert 'route="post_events",status="403"' in ask(site.owner, "/metrics").text


def test_a_counts_report_is_the_same_page_and_a_click_explains_an_alarm(page, tmp_path, hostile_counts):
    dip = [
        event | {"count": 1} if event["time"] == 1.6e9 + 35 * 86_400 else event for event in hostile_counts
    ]
    open_report(page, tmp_path, CountsSettings(slice="1d"), dip)
    check_counts(page)
    page.point_at(page.all("#timeline .point")[-1]).pause(0.2).click().perform()
    page.shows("#explanation", "Briefly")
    page.all("#changes button")[0].click()
    page.shows("#explanation", "volume rose")
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_a_ratings_report_holds_its_latest_users(page, tmp_path, hostile_ratings):
    open_report(page, tmp_path, RatingsSettings(), hostile_ratings)
    look_up(page, LINK)
    page.shows("#user-answer", SCRIPT)
    look_up(page, "nobody")
    page.shows("#user-answer", "does not hold that user")
    assert page.run("return byId('levels').data[0].x") == [1, 2, 3, 4, 5]
    page.check_unharmed()


@pytest.mark.parametrize(
    ("settings", "events"),
    [
        (CountsSettings(), []),
        (RatingsSettings(), []),
        (RatingsSettings(scale="implicit"), [{"user": e["user"], "item": e["item"]} for e in stream()]),
    ],
)
def test_a_pipeline_with_no_events_times_or_levels_still_draws(page, tmp_path, settings, events):
    open_report(page, tmp_path, settings, events)
    assert f"Events{len(events):,}" in page.text("#figures")
    page.check_unharmed()
